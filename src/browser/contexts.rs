//! A browser context for each project, with its cookies, its storage and its spare tabs.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use serde_json::json;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{
    cdp::{Failure, Session, text},
    launch::Browser,
    tab::Tab,
};

/// How long a context, and the helper itself, last without being used.
pub const IDLE_LIFE: Duration = Duration::from_secs(300);
const MAX_SPARE_TABS: usize = 3;
const OPEN_TIME: Duration = Duration::from_secs(30);
const LEAVE_TIME: Duration = Duration::from_secs(2);

pub struct Contexts {
    pub browser: Browser,
    by_project: RefCell<HashMap<PathBuf, Rc<Context>>>,
}

impl Contexts {
    pub fn new(browser: Browser) -> Self {
        Self { browser, by_project: RefCell::default() }
    }

    pub fn of(&self, project: &Path) -> Rc<Context> {
        let mut contexts = self.by_project.borrow_mut();
        let context = contexts.entry(project.into()).or_insert_with(|| {
            let browser = self.browser.connection.clone();
            Rc::new(Context { browser, used_at: Cell::new(Instant::now()), tabs: Mutex::default() })
        });
        context.used_at.set(Instant::now());
        context.clone()
    }

    pub fn close_unused(&self) {
        self.by_project.borrow_mut().retain(|_, context| {
            Rc::strong_count(context) > 1 || context.used_at.get().elapsed() < IDLE_LIFE
        });
    }
}

pub struct Context {
    browser: Session,
    used_at: Cell<Instant>,
    /// It is locked while a tab is opened or cleared, so that the next load waits for that tab.
    tabs: Mutex<Tabs>,
}

#[derive(Default)]
struct Tabs {
    context_id: Option<String>,
    spare: Vec<Tab>,
    in_use: usize,
}

impl Context {
    pub async fn warm_up(&self) -> Result<(), Failure> {
        let mut tabs = self.tabs.lock().await;
        if tabs.spare.is_empty() && tabs.in_use == 0 {
            let tab = self.open_tab(&mut tabs).await?;
            tabs.spare.push(tab);
        }
        Ok(())
    }

    /// A blank tab that no other load uses until it is given back.
    pub async fn take_tab(&self) -> Result<Tab, Failure> {
        let mut tabs = self.tabs.lock().await;
        tabs.spare.retain(|tab| tab.session.is_open());
        let tab = match tabs.spare.pop() {
            Some(tab) => tab,
            None => self.open_tab(&mut tabs).await?,
        };
        tabs.in_use += 1;
        Ok(tab)
    }

    /// Leaves the page, whose open connections would keep its server from being idle.
    ///
    /// What the page has stored is cleared too, or a value that broken code wrote would go on
    /// breaking the page after the fix.
    pub async fn give_back(&self, mut tab: Tab, is_reusable: bool, origins: &[String]) {
        let mut tabs = self.tabs.lock().await;
        tabs.in_use -= 1;
        let origins = if tabs.in_use == 0 { origins } else { &[] };
        let has_left = is_reusable && matches!(timeout(LEAVE_TIME, tab.leave()).await, Ok(Ok(())));
        let _ = timeout(LEAVE_TIME, tab.clear_storage(origins)).await;
        if has_left && tabs.spare.len() < MAX_SPARE_TABS {
            tabs.spare.push(tab);
        } else {
            let _ = timeout(LEAVE_TIME, tab.close()).await;
        }
    }

    async fn open_tab(&self, tabs: &mut Tabs) -> Result<Tab, Failure> {
        let opening = async {
            let id = match &tabs.context_id {
                Some(id) => id,
                None => tabs.context_id.insert(self.create().await?),
            };
            Tab::open(&self.browser, id).await
        };
        timeout(OPEN_TIME, opening).await.unwrap_or_else(|_| {
            // A browser that is stuck would make every later load wait as long.
            self.browser.abandon();
            Err(Failure::Gone)
        })
    }

    async fn create(&self) -> Result<String, Failure> {
        let created = self.browser.call("Target.createBrowserContext", json!({})).await?;
        let id = text(&created["browserContextId"]);
        let no_downloads = json!({"behavior": "deny", "browserContextId": id});
        self.browser.call("Browser.setDownloadBehavior", no_downloads).await?;
        Ok(id.into())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(id) = &self.tabs.get_mut().context_id {
            self.browser.tell("Target.disposeBrowserContext", json!({"browserContextId": id}));
        }
    }
}
