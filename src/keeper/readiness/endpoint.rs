//! One port of a run: what it shows, and whether that can make the run ready.

use std::{net::SocketAddr, rc::Rc, time::Duration};

use super::{
    content::Content,
    mention::{Mention, PrintedUrl},
    monitor::Monitor,
    owner::Owner,
    purpose::{Purpose, is_ephemeral},
    quiet::{Activity, LONG_QUIET, SETTLED_AGE, SETTLED_QUIET},
    request::{Outcome, Recipient, Reply, Request},
    target::Sockets,
};
use crate::{
    http::{Failure, Url},
    os::{self, Listener, Process},
};

/// How long a port whose URL was not printed holds up the verdict without an answer: if it does
/// not even accept the request, if it does, and in a busy tree.
const ACCEPT_WAIT: Duration = Duration::from_millis(600);
const ANSWER_WAIT: Duration = Duration::from_millis(2500);
const ANSWER_WAIT_WHILE_BUSY: Duration = Duration::from_secs(5);
/// A caller should rather wait this long than not learn what a port is.
const WORTH_WAITING: Duration = Duration::from_millis(800);
/// A listener counts only after this long, since tools test a port by listening for a moment.
const MIN_LISTENER_AGE: Duration = Duration::from_millis(150);
/// A port of the system's choosing is asked once the tree has rested this long. Programs open one
/// for a child that they are starting, as debugpy does, and would take us for that child.
const REST_BEFORE_ASKING: Duration = Duration::from_millis(20);
/// A database listens before it serves. Without its banner, it has to fall quiet or grow old.
const DATABASE_QUIET: Duration = Duration::from_millis(300);

pub struct Endpoint {
    pub port: u16,
    pub evidence: Evidence,
    /// It is taken for the service, or for one of its servers.
    pub is_confirmed: bool,
    pub is_declared: bool,
    /// It only links the processes of one tool, which has printed another URL.
    pub is_internal: bool,
    /// What the output says of it, and its place among the ports that were mentioned.
    pub mention: Option<(Mention, usize)>,
    pub owner: Owner,
    /// This counts only the time between checks, since its request cannot go on during one.
    pub age: Duration,
    addresses: Vec<SocketAddr>,
    sockets: Rc<Sockets>,
    /// The request, and the printed URL that it was made for.
    request: Option<(Request, Option<PrintedUrl>)>,
    /// An earlier request is left to finish, since a server logs an error for a dropped one.
    _superseded: Option<Request>,
    has_had_sibling: bool,
    /// The tree was waiting at some check since the port opened.
    has_seen_rest: bool,
    /// The age since which the tree was waiting at every check.
    rests_since: Option<Duration>,
    /// Its age when it was first asked, or so far if the request is being put off.
    asked_at: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evidence {
    Http(Reply),
    /// A lasting listener, and no sign that it speaks HTTP.
    Tcp,
    /// It is too early to say what this port is, and this would tell.
    Awaited(Sign),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    HttpAnswer,
    /// An answer other than 503.
    EndOfLoading,
    /// For a server that is sent nothing, or is behind a forwarder.
    Acceptance,
}

/// What an endpoint is taken to serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Site,
    Unclear,
    Api,
    NotHttp,
}

impl Endpoint {
    pub fn new(port: u16, listeners: &[Listener], owner: Owner) -> Self {
        Self {
            port,
            evidence: Evidence::Awaited(Sign::Acceptance),
            is_confirmed: false,
            is_declared: false,
            is_internal: false,
            mention: None,
            owner,
            age: Duration::ZERO,
            addresses: listeners.iter().map(|it| it.address).collect(),
            sockets: Rc::new(Sockets::beside(port, listeners.to_vec())),
            request: None,
            _superseded: None,
            has_had_sibling: false,
            has_seen_rest: false,
            rests_since: None,
            asked_at: None,
        }
    }

    /// Whether `listeners`, which share a port, are this endpoint's. A server binds its addresses
    /// one by one, and a further one counts only until a URL has been given out.
    pub fn is_of(&self, listeners: &[Listener]) -> bool {
        self.addresses.iter().all(|address| listeners.iter().any(|it| it.address == *address))
            && (self.is_confirmed
                || listeners.iter().all(|it| self.addresses.contains(&it.address)))
    }

    pub fn printed(&self) -> Option<&PrintedUrl> {
        self.mention.as_ref()?.0.url.as_ref()
    }

    /// Whether the URL that was printed for it may lead to another server.
    pub fn is_printed_url_shared(&self) -> bool {
        self.printed().is_some_and(|url| self.sockets.is_shared(url))
    }

    pub fn reply(&self) -> Option<&Reply> {
        if let Evidence::Http(reply) = &self.evidence { Some(reply) } else { None }
    }

    /// Its URL, if there is anything to open or to call there.
    pub fn useful_url(&self) -> Option<&String> {
        let is_bare_socket =
            self.content() == Some(Content::UpgradeRequired) && self.printed().is_none();
        self.reply().map(|reply| &reply.url).filter(|_| !is_bare_socket && !self.is_internal)
    }

    /// Where a path on this port is to be requested.
    pub fn origin(&self) -> Option<Url> {
        if let Some(Outcome::Answered(reply)) = self.outcome() {
            return reply.url.parse().ok();
        }
        let scheme = self.printed().map_or("http", |url| url.scheme);
        let origin = |host| format!("{scheme}://{host}:{}", self.port).parse().ok();
        match &self.sockets.by_address()[..] {
            // A wildcard for IPv6 may or may not take IPv4 as well, and the name tries both.
            [_, _, ..] if !self.sockets.has_others() => origin("localhost"),
            targets => origin(&targets.first()?.host),
        }
    }

    pub fn purpose(&self) -> Purpose {
        let mentioned = self.mention.as_ref().map(|(mention, _)| mention.purpose);
        let usual = Purpose::of_number(self.port);
        // A printed URL is meant to be opened, whatever its number or the settings suggest.
        let presumed = self.owner.purpose.max(usual).filter(|_| self.printed().is_none());
        let stated = presumed.filter(|it| *it >= Purpose::Side).or(mentioned).or(presumed);
        match (stated.unwrap_or(Purpose::Unstated), self.content()) {
            (purpose, _) if self.is_declared => purpose.min(Purpose::Unstated),
            // A server that is in use may log a word such as "debugger" beside its own port.
            (Purpose::Private, Some(_)) if self.is_confirmed => Purpose::Unstated,
            (Purpose::Private, _) => Purpose::Private,
            (_, Some(Content::Helper)) => Purpose::Side,
            (Purpose::Side, Some(Content::Page | Content::Data)) => Purpose::Admin,
            (purpose, _) => purpose,
        }
    }

    /// Whether it may be the service, or one of its servers.
    pub fn may_be_service(&self) -> bool {
        let is_for_management =
            self.owner.is_managed_runtime && self.evidence == Evidence::Tcp && self.is_anonymous();
        self.purpose() < Purpose::Side && !self.is_internal && !is_for_management
    }

    /// Whether the system may have chosen its number, and nobody was told.
    pub fn is_anonymous(&self) -> bool {
        is_ephemeral(self.port)
            && !self.is_declared
            && self.mention.is_none()
            && self.owner.purpose.is_none()
    }

    pub fn kind(&self) -> Kind {
        match (self.content(), self.purpose()) {
            (None, _) => Kind::NotHttp,
            (Some(Content::Data | Content::Helper), _) => Kind::Api,
            (Some(Content::Page), Purpose::Api) => Kind::Unclear,
            (Some(Content::Page), _) | (_, Purpose::Site) => Kind::Site,
            (Some(Content::NotHere | Content::UpgradeRequired), _) | (_, Purpose::Api) => Kind::Api,
            _ => Kind::Unclear,
        }
    }

    /// The endpoint of the lowest rank is the one that a person would open.
    pub fn rank(&self) -> impl Ord + use<> {
        let (kind, purpose, is_silent) = (self.kind(), self.purpose(), self.printed().is_none());
        let order = self.mention.as_ref().map_or(usize::MAX, |(_, order)| *order);
        let is_for_people = kind < Kind::Api;
        let first = (!self.is_declared, kind == Kind::NotHttp, purpose >= Purpose::Admin);
        (first, !is_for_people, is_silent, kind, purpose, order)
    }

    pub fn has_request(&self) -> bool {
        self.request.is_some()
    }

    /// Whether it has been sent a request, or is about to be.
    pub fn is_asked(&self) -> bool {
        self.asked_at.is_some()
    }

    /// Sends a request, unless one was sent for the same URL or the server must be sent nothing.
    pub fn ask(&mut self, monitor: &Rc<Monitor>) {
        let printed = self.printed().cloned();
        let is_current = self.request.as_ref().is_some_and(|(_, asked)| *asked == printed);
        let is_answered = matches!(
            (self.outcome(), &printed),
            (Some(Outcome::Answered(reply)), Some(url)) if reply.url == url.to_string()
        );
        if is_current || is_answered || (self.owner.is_not_http && printed.is_none()) {
            return;
        }
        if self.request.is_none() {
            self.asked_at = Some(self.age);
            let has_rested = self.rests_since.is_some_and(|it| self.age >= it + REST_BEFORE_ASKING);
            if self.is_anonymous() && !has_rested && self.age < ANSWER_WAIT_WHILE_BUSY {
                return;
            }
        }
        let (sockets, is_forwarder) = (self.sockets.clone(), self.owner.is_forwarder);
        let recipient = Recipient { sockets, printed: printed.clone(), is_forwarder };
        let earlier = self.request.replace((Request::begin(monitor.clone(), recipient), printed));
        self._superseded = earlier.map(|(request, _)| request.into_superseded());
    }

    /// Finds out whether a lasting 503 has ended.
    pub fn repeat_request(&self) {
        self.request.iter().for_each(|(request, _)| request.repeat());
    }

    /// Whether more will most likely be known of it in a moment.
    pub fn is_worth_waiting_for(&self) -> bool {
        let is_new = self.age < WORTH_WAITING && self.may_be_service();
        let repeating = self.request.as_ref().and_then(|(request, _)| request.repeating_for());
        (is_new && matches!(self.evidence, Evidence::Awaited(Sign::HttpAnswer | Sign::Acceptance)))
            || repeating.is_some_and(|time| time < WORTH_WAITING)
    }

    /// Whether it was asked a while ago, and has answered neither in HTTP nor in another protocol.
    pub fn is_silent(&self) -> bool {
        let has_spoken = matches!(
            self.outcome(),
            Some(
                Outcome::Answered(_) | Outcome::Failed(Failure::NotHttp | Failure::TlsUnsupported)
            )
        );
        self.is_asked() && self.reply().is_none() && !has_spoken && !self.is_worth_waiting_for()
    }

    /// Whether it has answered, but only with 503.
    pub fn is_unavailable(&self) -> bool {
        matches!(self.outcome(), Some(Outcome::Answered(it)) if it.content == Content::Unavailable)
    }

    /// This comes before [`Endpoint::ask`], whose request makes the server work.
    pub fn note_activity(&mut self, activity: &Activity, possible_servers: &[Process]) {
        if self.is_confirmed || !self.may_be_service() {
            return;
        }
        let is_resting = !os::any_runnable(activity.members);
        self.rests_since = self.rests_since.or(Some(self.age)).filter(|_| is_resting);
        self.has_seen_rest |= is_resting;
        self.has_had_sibling =
            self.has_had_sibling || self.owner.has_sibling_among(possible_servers);
    }

    pub fn update(&mut self, activity: &Activity) {
        self.evidence = self.classify(activity);
        if !self.is_confirmed && self.may_be_service() {
            self.is_confirmed = self.is_convincing(activity);
        }
    }

    fn classify(&self, activity: &Activity) -> Evidence {
        let Activity { quiet, has_banner, .. } = *activity;
        let age = self.age - self.asked_at.unwrap_or_default();
        let has_waited =
            |length| (age >= length && quiet >= MIN_LISTENER_AGE) || age >= ANSWER_WAIT_WHILE_BUSY;
        let tcp_if =
            |is_known, sign| if is_known { Evidence::Tcp } else { Evidence::Awaited(sign) };
        let Some((request, printed)) = &self.request else {
            if self.is_asked() {
                return Evidence::Awaited(Sign::HttpAnswer);
            }
            let accepts = has_banner || age.min(quiet) >= DATABASE_QUIET || age >= SETTLED_AGE;
            let is_known = if self.owner.is_not_http { accepts } else { age >= MIN_LISTENER_AGE };
            return tcp_if(is_known || self.evidence == Evidence::Tcp, Sign::Acceptance);
        };
        match request.outcome() {
            Some(Outcome::Answered(_)) if self.is_unavailable() && request.may_be_loading() => {
                Evidence::Awaited(Sign::EndOfLoading)
            }
            Some(Outcome::Answered(reply)) => Evidence::Http(reply),
            // What was known stands while a URL that was printed late is tried.
            _ if self.is_confirmed => self.evidence.clone(),
            Some(Outcome::Failed(Failure::TlsUnsupported)) => Evidence::Tcp,
            Some(Outcome::Failed(Failure::NotHttp)) => {
                tcp_if(has_waited(MIN_LISTENER_AGE) || age >= ACCEPT_WAIT, Sign::HttpAnswer)
            }
            _ if printed.is_some() => Evidence::Awaited(Sign::HttpAnswer),
            Some(Outcome::HungUp) => tcp_if(age.min(quiet) >= SETTLED_AGE, Sign::Acceptance),
            Some(_) => tcp_if(has_waited(MIN_LISTENER_AGE) || age >= ACCEPT_WAIT, Sign::HttpAnswer),
            None => {
                let is_ignored = || os::waiting_clients(self.port).is_some_and(|count| count > 0);
                tcp_if(
                    has_waited(ANSWER_WAIT) || (has_waited(ACCEPT_WAIT) && is_ignored()),
                    Sign::HttpAnswer,
                )
            }
        }
    }

    /// A port that nothing marks as a helper's may still be one, and the service may be on its
    /// way. The less a port looks like the service, the more of a rest the run has to show first.
    fn is_convincing(&self, activity: &Activity) -> bool {
        if matches!(self.evidence, Evidence::Awaited(_)) {
            return false;
        }
        let is_admin = self.purpose() == Purpose::Admin && self.kind() != Kind::Site;
        let needed = if is_admin { LONG_QUIET } else { SETTLED_QUIET };
        if self.is_declared
            || activity.is_ready
            || activity.quiet >= needed
            || self.age >= SETTLED_AGE
        {
            return true;
        }
        let (is_mentioned, is_alone) = (self.mention.is_some(), !self.has_had_sibling);
        let is_at_rest = self.has_seen_rest && !activity.is_talking;
        match self.kind() {
            _ if is_admin => false,
            Kind::NotHttp => self.owner.is_not_http && is_alone,
            Kind::Site if is_mentioned => true,
            // A site's URL is usually printed a moment after its port opens.
            Kind::Site if !self.is_anonymous() => {
                is_at_rest || (is_alone && self.age >= SETTLED_QUIET)
            }
            _ if is_mentioned => is_alone,
            _ => {
                is_alone
                    && is_at_rest
                    && !matches!(self.content(), Some(Content::NotHere | Content::UpgradeRequired))
            }
        }
    }

    fn content(&self) -> Option<Content> {
        self.reply().map(|reply| reply.content)
    }

    fn outcome(&self) -> Option<Outcome> {
        self.request.as_ref()?.0.outcome()
    }
}
