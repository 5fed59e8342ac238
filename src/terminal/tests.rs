use super::*;

const FRAMES: &str = "before\r\n\x1b]0;title\x07\x1b[?1049h\x1b[2;3r\x1b[1;1Hstatus: passed é界\
    \x1b[3;1Hone\r\ntwo\x1b[s\x1b[1;9Hf\x1b[1;11Hil\x1b[u-\x1b[3b\x1b[6n\x1b]11;?\x1b\\\x1b[?u\x1b[c";

fn after(output: &[u8], chunk_size: usize) -> Emulator {
    let mut emulator = Emulator::new(Size::new(4, 20).unwrap());
    output.chunks(chunk_size).for_each(|chunk| emulator.process(chunk));
    emulator
}

#[test]
fn the_screen_and_the_answers_are_the_same_however_the_output_is_split() {
    for chunk_size in [1, 2, 7, 4096] {
        let mut emulator = after(FRAMES.as_bytes(), chunk_size);
        assert_eq!(emulator.rows(), ["status: failed é界", "one", "two----"]);
        assert_eq!(
            emulator.take_answers(),
            b"\x1b[3;8R\x1b]11;rgb:0000/0000/0000\x1b\\\x1b[?62;22c"
        );
    }
}

#[test]
fn a_repaint_at_any_byte_leads_to_the_same_screen() {
    let output = FRAMES.replace("\x1b[s", "").replace("\x1b[u", "\x1b[3;4H").replace("\x1b[3b", "");
    let output = output.as_bytes();
    for split in 0..output.len() {
        let repainted = [&after(&output[..split], 5).repaint(), &output[split..]].concat();
        assert_eq!(after(&repainted, 5).rows(), after(output, 5).rows(), "{split}");
    }
}

#[test]
fn only_queries_are_kept_from_a_second_terminal() {
    let output = b"a\x1b[6n\x1b]11;?\x07\x1b[?2026$p\x1bP+q54\x1b\\\x1b[1mb\x1b]0;why;?\x07[6n";
    assert_eq!(without_queries(output), b"a\x1b[1mb\x1b]0;why;?\x07[6n");
}

#[test]
fn fuzz_terminal_output() {
    crate::fuzz::fuzz(&[FRAMES, "界界\x1b[?47h\x1b[9L\x1b[9@\x1bc\x1bP\x1b\x1b["], |output| {
        let mut emulator = after(output, 3);
        for (rows, columns) in [(1, 1), (2, 3), (9, 40)] {
            emulator.resize(Size::new(rows, columns).unwrap());
            emulator.process(&emulator.repaint());
            emulator.process(output);
            assert!(emulator.rows().len() <= rows.into());
        }
    });
}
