//! The four programs of the example stack. None knows of taskward: each takes its own port from
//! `PORT`, and finds the others through the variables that `tasks.toml` gives it.

use std::{
    collections::HashMap,
    env,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Mutex, PoisonError},
    thread,
};

fn main() -> io::Result<()> {
    match env::args().nth(1).as_deref() {
        Some("store") => store(),
        Some("ping") => ask_store("PORT", "ping").map(drop),
        Some("migrate") => migrate(),
        Some("api") => serve_http("application/json", api),
        Some("page") => serve_http("text/html; charset=utf-8", page),
        _ => Err(io::Error::other("name a program: store, ping, migrate, api or page")),
    }
}

/// Answers one line on each connection: `ping`, `create KEY`, `get KEY` or `increment KEY`.
fn store() -> io::Result<()> {
    let counters = Mutex::new(HashMap::<String, u64>::new());
    let listener = listen()?;
    println!("listening on port {}", listener.local_addr()?.port());
    serve(&listener, |mut stream| {
        let request = first_line(&mut BufReader::new(&stream))?;
        let mut counters = counters.lock().unwrap_or_else(PoisonError::into_inner);
        let value = match request.split_once(' ').unwrap_or((&request, "")) {
            ("ping", _) => Some(0),
            ("create", key) => Some(*counters.entry(key.into()).or_default()),
            ("get", key) => counters.get(key).copied(),
            ("increment", key) => counters.get_mut(key).map(|count| {
                *count += 1;
                *count
            }),
            _ => None,
        };
        writeln!(stream, "{}", value.map_or("refused".into(), |value| value.to_string()))
    })
}

fn migrate() -> io::Result<()> {
    let visits = ask_store("TASK_STORE_PORT", "create visits")?;
    println!("the counter of visits is in place, at {visits}");
    Ok(())
}

fn api(path: &str) -> io::Result<Option<String>> {
    let request = match path {
        "/" | "/health" => "get visits",
        "/visit" => "increment visits",
        _ => return Ok(None),
    };
    Ok(Some(format!("{{\"visits\":{}}}", ask_store("TASK_STORE_PORT", request)?)))
}

fn page(path: &str) -> io::Result<Option<String>> {
    if path != "/" {
        return Ok(None);
    }
    let api = variable("API_URL")?;
    let mut stream = TcpStream::connect(api.trim_start_matches("http://").trim_end_matches('/'))?;
    stream.write_all(b"GET /visit HTTP/1.0\r\n\r\n")?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let body = response.split_once("\r\n\r\n").filter(|(head, _)| head.starts_with("HTTP/1.1 200"));
    let (_, visits) = body.ok_or_else(|| io::Error::other("the API has failed"))?;
    Ok(Some(format!(
        "<!doctype html><html lang=en><title>taskward example</title>\n<h1>The stack is up</h1>\n\
         <p>This page asked the API at {api}, which asked the store: <code>{visits}</code>\n"
    )))
}

fn ask_store(port_variable: &str, request: &str) -> io::Result<u64> {
    let mut stream = TcpStream::connect(format!("127.0.0.1:{}", variable(port_variable)?))?;
    writeln!(stream, "{request}")?;
    let answer = first_line(&mut BufReader::new(stream))?;
    answer.parse().map_err(|_| io::Error::other(format!("the store refused {request:?}")))
}

fn serve_http(content_type: &str, route: fn(&str) -> io::Result<Option<String>>) -> io::Result<()> {
    let listener = listen()?;
    println!("listening on http://{}", listener.local_addr()?);
    serve(&listener, |mut stream| {
        let mut head = BufReader::new(&stream);
        let request = first_line(&mut head)?;
        while !first_line(&mut head)?.is_empty() {}
        let Some(path) = request.split(' ').nth(1) else { return Ok(()) };
        let (status, body) = match route(path) {
            Ok(Some(body)) => ("200 OK", body),
            Ok(None) => ("404 Not Found", String::new()),
            Err(error) => {
                eprintln!("error: {error}");
                ("503 Service Unavailable", String::new())
            }
        };
        if path != "/health" {
            println!("GET {path} {status}");
        }
        let headers = format!("Content-Type: {content_type}\r\nContent-Length: {}", body.len());
        let response = format!("HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{body}");
        stream.write_all(response.as_bytes())
    })
}

fn listen() -> io::Result<TcpListener> {
    TcpListener::bind(format!("127.0.0.1:{}", variable("PORT")?))
}

fn serve(
    listener: &TcpListener,
    answer: impl Fn(TcpStream) -> io::Result<()> + Sync,
) -> io::Result<()> {
    thread::scope(|scope| {
        listener.incoming().try_for_each(|stream| {
            let (stream, answer) = (stream?, &answer);
            scope.spawn(move || answer(stream));
            Ok(())
        })
    })
}

fn first_line(reader: &mut impl BufRead) -> io::Result<String> {
    reader.lines().next().unwrap_or_else(|| Ok(String::new()))
}

fn variable(name: &str) -> io::Result<String> {
    env::var(name).map_err(|_| io::Error::other(format!("{name} is not set; run `taskward up`")))
}
