//! A text file of any size and encoding, decoded a block at a time.

use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::{Decoder, Encoding, UTF_8};

use crate::{domain::text, encoding};

const BLOCK: usize = 128 << 10;

/// How far a file has been decoded. It only moves forward.
#[derive(Default)]
pub(super) struct Bookmark {
    /// None for as long as the file has been ASCII, which tells nothing.
    decoder: Option<Decoder>,
    position: u64,
    ended: bool,
    /// The characters before `text`.
    pub passed: usize,
    text: String,
}

impl Bookmark {
    /// The text from character `offset` on: more than `size` characters of it, unless the file ends before.
    pub fn text_at(&mut self, mut file: impl Read + Seek, offset: usize, size: usize) -> io::Result<&str> {
        file.seek(SeekFrom::Start(self.position))?;
        loop {
            let before = text::head(&self.text, offset - self.passed);
            self.passed += before.chars().count();
            self.text.drain(..before.len());
            if self.ended || !text::split(&self.text, size).1.is_empty() {
                return Ok(&self.text);
            }
            self.decode_block(&mut file)?;
        }
    }

    fn decode_block(&mut self, mut file: impl Read + Seek) -> io::Result<()> {
        let mut block = Vec::with_capacity(8192);
        self.ended = (&mut file).take(BLOCK as u64).read_to_end(&mut block)? < BLOCK;
        if self.decoder.is_none() && !self.ended && Encoding::ascii_valid_up_to(&block) > BLOCK / 2 {
            // The guess waits until it has half a block to go by.
            self.text += &UTF_8.decode_without_bom_handling(&block[..BLOCK / 2]).0;
            self.position = file.seek(SeekFrom::Start(self.position + BLOCK as u64 / 2))?;
            return Ok(());
        }
        let decoder = self
            .decoder
            .get_or_insert_with(|| encoding::guess(&block).new_decoder());
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(block.len()).unwrap_or_default());
        let (_, _, faulty) = decoder.decode_to_string(&block, &mut text, self.ended);
        self.text += &if faulty { encoding::mark_unreadable(&text) } else { text };
        self.position += block.len() as u64;
        Ok(())
    }
}
