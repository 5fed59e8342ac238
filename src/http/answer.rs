//! Reads an answer: its head at once, its body on demand, and both within bounds.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, BufReader, copy_buf, sink},
    time::timeout,
};

use super::{Failure, Stream};

/// For all the heads of one answer together, interim ones included.
const LONGEST_HEAD: u64 = 256 << 10;
const LONGEST_CHUNK_LINE: u64 = 1024;
/// How much of a body is read and dropped, and for how long, to let the server finish.
const DRAIN_BYTES: u64 = 16 << 20;
const DRAIN_TIME: Duration = Duration::from_secs(1);

type Reader = BufReader<Box<dyn Stream>>;

/// A server's answer, with its body still on the connection.
pub struct Answer {
    pub status: u16,
    reader: Reader,
    /// What is left of the body, or of its current chunk.
    remaining: u64,
    framing: Framing,
}

/// What follows when `remaining` runs out.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    End,
    NextChunk,
}

impl Answer {
    /// The first `limit` bytes of the body, or as many as came before the connection ended.
    ///
    /// Waits for those as long as it takes. Then reads on for up to a second, so that the server
    /// logs no broken pipe.
    pub async fn body(mut self, limit: usize) -> Vec<u8> {
        let mut body = Vec::new();
        if self.pour(limit as u64, &mut body).await.is_ok() {
            let mut nowhere = sink();
            let drain = self.pour(DRAIN_BYTES, &mut nowhere);
            let _ = timeout(DRAIN_TIME, drain).await;
        }
        body
    }

    pub(super) async fn read(stream: Box<dyn Stream>) -> Result<Self, Failure> {
        let mut reader = BufReader::new(stream);
        let mut allowance = LONGEST_HEAD;
        loop {
            let head = read_head(&mut reader, &mut allowance).await?;
            let mut headers = vec![httparse::EMPTY_HEADER; head.split(|&b| b == b'\n').count()];
            let mut response = httparse::Response::new(&mut headers);
            httparse::ParserConfig::default()
                .ignore_invalid_headers_in_responses(true)
                .allow_multiple_spaces_in_response_status_delimiters(true)
                .parse_response(&mut response, &head)
                .map_err(|_| Failure::NotHttp)?;
            match response.code.ok_or(Failure::NotHttp)? {
                // Interim answers, such as early hints, come before the real one.
                100 | 102..=199 => {}
                status => {
                    let (remaining, framing) = extent(status, response.headers);
                    return Ok(Self { status, reader, remaining, framing });
                }
            }
        }
    }

    /// Moves up to `wanted` bytes of the body to `out`.
    async fn pour(
        &mut self,
        mut wanted: u64,
        out: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        while wanted > 0 {
            if self.remaining == 0 && self.framing == Framing::NextChunk {
                self.begin_chunk().await?;
            }
            let mut part = (&mut self.reader).take(wanted.min(self.remaining));
            if part.limit() == 0 {
                break;
            }
            match copy_buf(&mut part, out).await? {
                0 => break,
                moved => (wanted, self.remaining) = (wanted - moved, self.remaining - moved),
            }
        }
        Ok(())
    }

    async fn begin_chunk(&mut self) -> io::Result<()> {
        let mut line = self.line().await?;
        // The chunk before this one ends with a line break of its own.
        if line.trim_ascii().is_empty() {
            line = self.line().await?;
        }
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        self.remaining = size;
        if size == 0 {
            self.framing = Framing::End;
        }
        Ok(())
    }

    async fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.reader).take(LONGEST_CHUNK_LINE).read_until(b'\n', &mut line).await?;
        Ok(line)
    }
}

/// Reads up to the empty line, but gives up at the first byte that shows another protocol.
async fn read_head(reader: &mut Reader, allowance: &mut u64) -> Result<Vec<u8>, Failure> {
    let mut head = Vec::new();
    for &expected in b"HTTP/" {
        if reader.read_u8().await? != expected {
            return Err(Failure::NotHttp);
        }
        head.push(expected);
    }
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if *allowance == 0 {
            let limit = LONGEST_HEAD >> 10;
            return Err(Failure::Other(format!(
                "the answer's headers are longer than {limit} KiB"
            )));
        }
        match reader.take(*allowance).read_until(b'\n', &mut head).await? {
            0 => return Err(Failure::Closed),
            length => *allowance -= length as u64,
        }
    }
    Ok(head)
}

/// How long the body is. Without a word on that, it lasts until the connection ends.
fn extent(status: u16, headers: &[httparse::Header]) -> (u64, Framing) {
    let header = |name: &str| {
        let found = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        Some(String::from_utf8_lossy(found.value).trim().to_ascii_lowercase())
    };
    if matches!(status, 101 | 204 | 304) {
        (0, Framing::End)
    } else if header("transfer-encoding").is_some_and(|codings| codings.ends_with("chunked")) {
        (0, Framing::NextChunk)
    } else {
        (header("content-length").and_then(|it| it.parse().ok()).unwrap_or(u64::MAX), Framing::End)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_http_answer() {
        let seeds = [
            "HTTP/1.1 103 Hints\n\nHTTP/1.0 500 \r\nContent-Length: 3\r\n\r\nabcdef",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\nf;x\r\ncd\r\n0\r\n\r\n",
        ];
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        crate::fuzz::fuzz(&seeds, |bytes| {
            let stream = Box::new(io::Cursor::new(bytes.to_vec()));
            let Ok(answer) = runtime.block_on(Answer::read(stream)) else { return };
            assert!(bytes.starts_with(b"HTTP/1."));
            assert!(runtime.block_on(answer.body(5)).len() <= 5);
        });
    }
}
