//! Compresses each object alone, against a dictionary of its neighbours.
//!
//! Objects of one type differ little, so most of each is found in the dictionary. Alone, each can
//! be replaced, or read, without touching another.

use std::cell::RefCell;
use std::sync::Arc;

use zstd::zstd_safe::{self, CCtx, CDict, DCtx, DDict};

use crate::base::error::{Error, Result};

/// Below 1, zstd does no entropy coding. A pod then takes about 100 bytes more, and unpacks three times as fast.
const LEVEL: i32 = -1;
const DICTIONARY_BYTES: usize = 32 << 10;
/// Neighbours in a list are often replicas, which would teach the dictionary nothing new.
const SAMPLE_EVERY: usize = 16;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

#[derive(Default)]
pub struct Packer {
    samples: Vec<u8>,
    seen: usize,
    dictionary: Option<(CDict<'static>, Arc<DDict<'static>>)>,
}

pub struct Packed {
    frame: Box<[u8]>,
    length: usize,
    dictionary: Option<Arc<DDict<'static>>>,
}

impl Packer {
    pub fn pack(&mut self, text: &str) -> Result<Packed> {
        let text = text.as_bytes();
        if self.seen.is_multiple_of(SAMPLE_EVERY) {
            self.learn_from(text);
        }
        self.seen += 1;
        let mut frame = Vec::with_capacity(zstd_safe::compress_bound(text.len()));
        COMPRESSOR
            .with_borrow_mut(|compressor| match &self.dictionary {
                Some((dictionary, _)) => {
                    compressor.compress_using_cdict(&mut frame, text, dictionary)
                }
                None => compressor.compress(&mut frame, text, LEVEL),
            })
            .map_err(failure)?;
        Ok(Packed {
            frame: frame.as_slice().into(),
            length: text.len(),
            dictionary: self
                .dictionary
                .as_ref()
                .map(|(_, dictionary)| dictionary.clone()),
        })
    }

    /// Learns from texts that are about to be packed. Packed with no dictionary, they would take
    /// several times the room, and the time to unpack.
    pub fn preview(&mut self, texts: &[&str]) {
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        let stride = (bytes / DICTIONARY_BYTES / 2).max(1);
        if bytes >= DICTIONARY_BYTES {
            texts
                .iter()
                .step_by(stride)
                .for_each(|text| self.learn_from(text.as_bytes()));
        }
    }

    fn learn_from(&mut self, text: &[u8]) {
        if self.dictionary.is_some() {
            return;
        }
        self.samples
            .extend(&text[..text.len().min(DICTIONARY_BYTES / 2)]);
        if self.samples.len() >= DICTIONARY_BYTES {
            let samples = std::mem::take(&mut self.samples);
            self.dictionary = Some((
                CDict::create(&samples, LEVEL),
                DDict::create(&samples).into(),
            ));
        }
    }

    pub fn weight(&self) -> usize {
        let dictionary = self.dictionary.as_ref();
        self.samples.capacity()
            + dictionary.map_or(0, |(packs, unpacks)| packs.sizeof() + unpacks.sizeof())
    }
}

impl Packed {
    pub fn unpack(&self) -> Result<String> {
        let mut text = Vec::with_capacity(self.length);
        DECOMPRESSOR
            .with_borrow_mut(|decompressor| match &self.dictionary {
                Some(dictionary) => {
                    decompressor.decompress_using_ddict(&mut text, &self.frame, dictionary)
                }
                None => decompressor.decompress(&mut text, &self.frame),
            })
            .map_err(failure)?;
        String::from_utf8(text).map_err(Error::internal)
    }

    pub fn unpacked_length(&self) -> usize {
        self.length
    }

    pub fn weight(&self) -> usize {
        self.frame.len()
    }
}

fn failure(code: usize) -> Error {
    Error::internal(zstd_safe::get_error_name(code))
}
