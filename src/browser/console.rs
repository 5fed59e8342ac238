//! Reads exceptions and calls of `console.error`.

use serde_json::Value;

use super::{
    cdp::{items, text},
    faults::RawFault,
    origins::{Origins, resolve},
    report::FaultKind,
    stack::{Frame, call_frames, parse_stack},
};

/// Exceptions that say nothing about the app: a request that it aborted, and Vite's own socket.
const HARMLESS: [&str; 2] = ["AbortError", "Error: WebSocket closed without opened"];

/// How a framework logs a fault that would have been uncaught without it.
struct FrameworkLog {
    /// The start of one of the call's arguments.
    argument: &'static str,
    /// A part of the name or the URL of the function that makes the call.
    caller: &'static str,
    kind: FaultKind,
}

#[rustfmt::skip]
const FRAMEWORK_LOGS: [FrameworkLog; 5] = [
    // React, when rendering threw and an error boundary took the component's place.
    FrameworkLog { argument: "The above error occurred in", caller: "", kind: FaultKind::Exception },
    // React, when an effect renders its component again without end.
    FrameworkLog { argument: "Maximum update depth exceeded", caller: "", kind: FaultKind::Hang },
    // The default handlers of Angular, SvelteKit and Vue Router.
    FrameworkLog { argument: "ERROR", caller: "handleError", kind: FaultKind::Exception },
    FrameworkLog { argument: "", caller: "/.svelte-kit/generated/", kind: FaultKind::Exception },
    FrameworkLog { argument: "", caller: "/vue-router", kind: FaultKind::Exception },
];

pub enum Logged {
    Fault(RawFault),
    /// An `Error` that the page has caught and logged.
    Error(RawFault),
}

/// From the protocol's `ExceptionDetails`. `None` if it is no fault of the project's.
pub fn exception(details: &Value, origins: &Origins) -> Option<RawFault> {
    let thrown = &details["exception"];
    let message = describe(thrown).unwrap_or_else(|| text(&details["text"]).into());
    // An error's own stack says where it was made, and the other only where it was last thrown.
    let mut frames = parse_stack(text(&thrown["description"]));
    if frames.is_empty() {
        frames = call_frames(&details["stackTrace"]);
    }
    if frames.is_empty() {
        frames.extend(Frame::at(text(&details["url"]), details));
    }
    let fault = own_fault(FaultKind::Exception, &message, frames, origins)?;
    Some(fault.with_id(&details["exceptionId"]))
}

/// From the parameters of `Runtime.consoleAPICalled`.
pub fn logged(call: &Value, origins: &Origins) -> Option<Logged> {
    if call["type"] != "error" {
        return None;
    }
    let arguments = items(&call["args"]);
    // Vite wraps `console.error`, to pass it on to its log.
    let mut callers = items(&call["stackTrace"]["callFrames"]).iter();
    let caller = callers.find(|it| !text(&it["url"]).contains("/@vite/client"));
    let caller = caller.map(|it| format!("{} {}", text(&it["functionName"]), text(&it["url"])));
    let framework = FRAMEWORK_LOGS.iter().find(|log| {
        arguments.iter().any(|it| text(&it["value"]).starts_with(log.argument))
            && caller.as_deref().unwrap_or_default().contains(log.caller)
    });
    let error = arguments.iter().find(|argument| argument["subtype"] == "error");
    let (message, frames) = match (error, framework) {
        (Some(error), _) => (text(&error["description"]), parse_stack(text(&error["description"]))),
        (None, Some(log)) if log.kind == FaultKind::Hang => {
            (log.argument, call_frames(&call["stackTrace"]))
        }
        (None, _) => return None,
    };
    match framework {
        Some(log) => own_fault(log.kind.clone(), message, frames, origins).map(Logged::Fault),
        None => own_fault(FaultKind::Exception, message, frames, origins).map(Logged::Error),
    }
}

fn own_fault(
    kind: FaultKind,
    message: &str,
    mut frames: Vec<Frame>,
    origins: &Origins,
) -> Option<RawFault> {
    let is_foreign = !frames.is_empty() && frames.iter().all(|it| origins.is_third_party(&it.url));
    if is_foreign || HARMLESS.iter().any(|start| message.starts_with(start)) {
        return None;
    }
    if let Some(module) = module_without_export(message) {
        let importer = frames.first().map_or("", |frame| &frame.url);
        frames.insert(0, Frame::whole_file(&resolve(importer, module)));
    }
    // A third party's path could be mistaken for a file of the project.
    frames.retain(|frame| !origins.is_third_party(&frame.url));
    Some(RawFault::new(kind, message, frames))
}

fn module_without_export(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("The requested module '")?;
    Some(rest.split_once("' does not provide an export named")?.0)
}

/// Any value can be thrown.
fn describe(thrown: &Value) -> Option<String> {
    let properties = items(&thrown["preview"]["properties"]);
    if thrown["subtype"] != "error" && !properties.is_empty() {
        let property = |it: &Value| format!("{}: {}", text(&it["name"]), text(&it["value"]));
        let properties: Vec<_> = properties.iter().map(property).collect();
        return Some(format!("Uncaught {{{}}}", properties.join(", ")));
    }
    match (&thrown["value"], thrown["description"].as_str()) {
        (Value::String(value), _) => Some(format!("Uncaught {value}")),
        (_, Some(description)) if thrown["type"] == "object" => Some(description.into()),
        (_, Some(description)) => Some(format!("Uncaught {description}")),
        _ => None,
    }
}
