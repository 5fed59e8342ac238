//! The client against servers that send fixed bytes.

use std::time::Duration;

use tokio::{
    io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    time::timeout,
};

use super::{Failure, Url, client::exchange, get};

async fn listen() -> (TcpListener, Url) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://localhost:{}", listener.local_addr().unwrap().port());
    (listener, url.parse().unwrap())
}

/// The status and up to five bytes of the body, from a server that sends `sent` before it is asked.
async fn answer_to(sent: impl io::AsyncRead + Send + Unpin + 'static) -> Result<String, Failure> {
    let url = "http://localhost".parse().unwrap();
    let answer = exchange(Box::new(io::join(sent, io::sink())), &url).await?;
    let status = answer.status;
    Ok(format!("{status} {}", answer.body(5).await.escape_ascii()))
}

#[tokio::test]
async fn sloppy_answers_count_and_other_protocols_do_not() {
    let many_headers = format!("HTTP/1.1 200 OK\r\n{}\r\n", "A: b\r\n".repeat(9000));
    for (sent, expected) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nabcd", Ok("200 ab")),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab", Ok("200 ab")),
        ("HTTP/1.0 500\n\nabcdefg", Ok("500 abcde")),
        ("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 \r\n\r\n", Ok("204 ")),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n", Ok("200 ab")),
        ("HTTP/1.1 200 OK\r\nno colon\r\nA b: c\r\nX: é\r\n\r\nab", Ok("200 ab")),
        ("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", Ok("200 ")),
        ("HTTP/1.1 404 No\r\nContent-Length: some\r\n\r\n", Ok("404 ")),
        ("HTTP/1.1  200  OK\r\n\r\n", Ok("200 ")),
        (&many_headers, Ok("200 ")),
        ("SSH-2.0-OpenSSH\r\n", Err(Failure::NotHttp)),
        ("+", Err(Failure::NotHttp)),
        // This is the alert with which a TLS server meets plain text.
        ("\x15\x03\x03\x00\x02\x02\x32", Err(Failure::NotHttp)),
        ("HTTP/1.1 200 OK\r\n", Err(Failure::Closed)),
        ("", Err(Failure::Closed)),
    ] {
        let answer = answer_to(std::io::Cursor::new(sent.to_owned())).await;
        assert_eq!(answer, expected.map(String::from), "{sent:.80?}");
    }
    let endless = b"HTTP/1.1 200 OK\r\n\r\n".chain(io::repeat(b'x'));
    assert_eq!(answer_to(endless).await.unwrap(), "200 xxxxx");
}

#[tokio::test]
async fn a_silent_server_gets_the_request_and_is_released_when_the_caller_gives_up() {
    let (listener, url) = listen().await;
    let url = url.join("a b/é%41?q=\"\r\n#part").unwrap();
    let receive = async {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(stream.read_line(&mut head).await.unwrap(), 0);
        }
        (stream, head)
    };
    let (mut stream, head) = tokio::select! {
        _ = get(&url) => panic!("silence is neither an answer nor a failure"),
        received = receive => received,
    };
    let port = url.port();
    let start = format!("GET /a%20b/%C3%A9%41?q=%22%0D%0A HTTP/1.1\r\nHost: localhost:{port}\r\n");
    assert!(head.starts_with(&start), "{head}");
    let end = timeout(Duration::from_secs(20), stream.read(&mut [0])).await;
    assert_eq!(end.unwrap().unwrap(), 0);
}

#[tokio::test]
async fn a_port_answers_until_it_is_closed() {
    let (listener, url) = listen().await;
    let serve = async {
        let mut stream = listener.accept().await.unwrap().0;
        stream.write_all(b"HTTP/1.1 204 \r\n\r\n").await.unwrap();
        stream
    };
    assert_eq!(tokio::join!(get(&url), serve).0.unwrap().status, 204);
    drop(listener);
    assert_eq!(get(&url).await.err(), Some(Failure::Refused));
}

#[test]
fn urls_take_a_normal_form_or_are_refused() {
    for (text, normal) in [
        (" HTTP://App.Localhost:80?q#f ", "http://app.localhost/?q"),
        ("https://[0:0::1]:8443//é @", "https://[::1]:8443//%C3%A9%20@"),
        ("https://my_host:443", "https://my_host/"),
    ] {
        assert_eq!(text.parse::<Url>().unwrap().to_string(), normal);
    }
    let long = format!("http://a/{}", "é".repeat(40_000));
    for (text, cause) in [
        ("localhost:80", "must look like"),
        ("ftp://a", "must look like"),
        ("http://a b", "must look like"),
        ("http://a;b", "must look like"),
        ("http://[x]", "must look like"),
        ("http://a:0", "the port"),
        ("http://a:65536", "the port"),
        ("http://a:+1", "the port"),
        ("http://me:secret@a", "password"),
        (&long, "8192 bytes"),
    ] {
        let message = text.parse::<Url>().unwrap_err().message;
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn fuzz_url() {
    let seeds = ["HTTP://a.localhost:80?q#f", "https://[::1]:8443/é %41", "http://10.0.0.1//x\r\n"];
    crate::fuzz::fuzz_text(&seeds, |text| {
        let Ok(url) = text.parse::<Url>() else { return };
        assert!(url.to_string().bytes().all(|byte| byte.is_ascii_graphic()));
        assert_eq!(url.to_string().parse(), Ok(url));
    });
}
