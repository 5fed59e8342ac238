//! Reads colours and emphasis from SGR sequences, and writes them back. They are the only escapes
//! that cleaned output can hold.

use std::fmt::Write;

use super::escapes::number;

const RESET: &str = "\x1b[0m";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Style {
    /// Bit n is set while SGR n, from 1 (bold) to 9 (struck out), is in force.
    emphasis: u16,
    foreground: Option<SgrColour>,
    background: Option<SgrColour>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SgrColour {
    /// One of the 16 colours that have an SGR code of their own.
    Basic(u8),
    Indexed(u8),
    Rgb(u8, u8, u8),
}

impl Style {
    /// Applies the parameters of one SGR sequence.
    pub fn apply(&mut self, params: &[u8]) {
        if params.first().is_some_and(|first| b"<=>?".contains(first)) {
            return;
        }
        let mut params = params.split(|&byte| byte == b';');
        while let Some(param) = params.next() {
            let mut parts = param.split(|&byte| byte == b':');
            match parts.next().map_or(0, number) {
                0 => *self = Self::default(),
                code @ 1..=9 => self.emphasis |= 1 << code,
                22 => self.emphasis &= !0b110,
                code @ 23..=29 => self.emphasis &= !(1 << (code - 20)),
                code @ (30..=37 | 90..=97) => self.foreground = Some(SgrColour::Basic(code as u8)),
                code @ (40..=47 | 100..=107) => {
                    self.background = Some(SgrColour::Basic(code as u8))
                }
                39 => self.foreground = None,
                49 => self.background = None,
                code @ (38 | 48 | 58) => {
                    let colour = if param.contains(&b':') {
                        SgrColour::read(parts.filter(|part| !part.is_empty()))
                    } else {
                        SgrColour::read(&mut params)
                    };
                    match code {
                        38 => self.foreground = colour,
                        48 => self.background = colour,
                        _ => {}
                    }
                }
                _ => {}
            }
        }
    }

    fn write(self, out: &mut String) {
        out.push_str("\x1b[0");
        for code in (1..=9).filter(|code| self.emphasis & (1 << code) != 0) {
            let _ = write!(out, ";{code}");
        }
        for (colour, layer) in [(self.foreground, 38), (self.background, 48)] {
            let _ = match colour {
                Some(SgrColour::Basic(code)) => write!(out, ";{code}"),
                Some(SgrColour::Indexed(index)) => write!(out, ";{layer};5;{index}"),
                Some(SgrColour::Rgb(red, green, blue)) => {
                    write!(out, ";{layer};2;{red};{green};{blue}")
                }
                None => Ok(()),
            };
        }
        out.push('m');
    }
}

impl SgrColour {
    fn read<'a>(params: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let mut values = params.map(|param| number(param).min(255) as u8);
        match values.next()? {
            5 => Some(Self::Indexed(values.next()?)),
            2 => Some(Self::Rgb(values.next()?, values.next()?, values.next()?)),
            _ => None,
        }
    }
}

/// `text` with each character in its style, and a reset at the end. Empty `styles` leave it plain.
pub fn paint(text: &str, styles: &[Style]) -> String {
    if styles.is_empty() {
        return text.to_owned();
    }
    let mut out = String::new();
    let mut current = Style::default();
    for (character, &style) in text.chars().zip(styles) {
        if style != current {
            style.write(&mut out);
            current = style;
        }
        out.push(character);
    }
    if current != Style::default() {
        out.push_str(RESET);
    }
    out
}
