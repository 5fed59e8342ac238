//! `taskward token`: the credentials that `serve` admits.

use console::style;
use serde_json::json;

use super::{
    console::{Console, Exit, say, warn},
    render,
};
use crate::{
    error::Result,
    supervisor::{Options, Scope, Supervisor, Token},
    task::{Span, Timestamp},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it, this once. With --project it sees no other project
    Create {
        /// What the audit log calls it
        name: String,
        /// What it may do
        #[arg(long)]
        scope: Scope,
        /// How long it lasts, such as 30d [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires: Option<Span>,
    },
    /// List the tokens that are valid
    #[command(visible_alias = "ls")]
    List,
    /// End a token at once, on open streams too
    Revoke {
        /// Token name
        name: String,
    },
}

pub async fn run(arguments: Arguments, options: Options, console: &Console) -> Result<Exit> {
    let names_project = options.project.is_some() || options.config.is_some();
    let supervisor = Supervisor::new(options)?;
    let tokens = supervisor.tokens();
    match arguments.action {
        Action::Create { name, scope, expires } => {
            let mut token = Token::new(name, scope, expires)?;
            token.project = names_project.then(|| supervisor.project());
            let mut answer = json!(token);
            let secret = tokens.create(token).await?;
            answer["token"] = secret.as_str().into();
            console.show(&answer, |_| {
                say(secret);
                warn(style("Keep it now: only its hash is stored.").for_stderr().dim());
            });
        }
        Action::List => {
            let all = tokens.list()?;
            console.show(&json!({ "tokens": all }), |_| show(&all));
        }
        Action::Revoke { name } => {
            tokens.revoke(&name).await?;
            let answer = json!({ "status": "revoked", "name": name });
            console.show(&answer, |_| say(format_args!("{name} is revoked")));
        }
    }
    Ok(Exit::Success)
}

fn show(tokens: &[Token]) {
    if tokens.is_empty() {
        return warn("There are no tokens; `taskward token create NAME --scope read` makes one.");
    }
    let header =
        ["NAME", "SCOPE", "CREATED", "EXPIRES", "PROJECT"].map(|it| style(it).bold().to_string());
    let row = |Token { name, scope, project, created_at, expires_at }: &Token| {
        let expires = expires_at.map_or("never".into(), to_the_minute);
        let project = project.as_ref().map_or("any".into(), |it| it.display().to_string());
        [name.clone(), scope.name().into(), to_the_minute(*created_at), expires, project]
    };
    render::table([header].into_iter().chain(tokens.iter().map(row)).map(Vec::from).collect());
}

fn to_the_minute(time: Timestamp) -> String {
    format!("{:.16}Z", time.to_string())
}
