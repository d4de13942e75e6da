//! Which of a session's pictures one model request shows, and what it says about each of the others.
//!
//! The choice follows from the journal alone, and old pictures give way many at a time. So the start of a request
//! seldom changes, and providers can cache it.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use crate::{
    adapters::model::{IMAGE_TOKENS, Image},
    config::Model,
    domain::*,
    pictures::{self, Fitted, PictureError, Prepared},
    prompts::{Page, page},
    tools::Scope,
};

pub(super) const WORDS: Page = page!("pictures");
/// Above 20 images Anthropic lowers its limit on their size. As base64 these bytes stay under Gemini's 20 MB a request.
const LIMIT: Load = Load {
    images: 20,
    bytes: 12 << 20,
};

#[derive(Default)]
pub struct Gallery {
    /// By entry: the lines that go under its text, and its images.
    entries: HashMap<u64, (String, Vec<Image>)>,
    /// By entry: the path of the picture that its first line is about.
    first_paths: HashMap<u64, String>,
    /// The oldest first.
    pub(super) shown: Vec<Picture>,
    /// Those that the model cannot see, and that nobody has tried to describe yet.
    pub(super) undescribed: Vec<(Picture, Prepared)>,
}

#[derive(Clone)]
pub(super) struct Picture {
    pub entry: u64,
    pub path: String,
    pub file: FileRef,
    /// No model has replied since it came.
    pub is_new: bool,
    /// How many replies came before it.
    round: usize,
}

enum Fate {
    /// So many of its parts.
    Shown(Prepared, usize),
    Told(String),
}

#[derive(Clone, Copy, Default)]
struct Load {
    images: usize,
    bytes: usize,
}

impl Gallery {
    /// For a request to `model` of at most `room` tokens. `opening` and `entries` are as in [`super::prompt::View`].
    pub async fn new(scope: &Scope, model: &Model, room: u64, entries: &[Entry], opening: Option<&Entry>) -> Self {
        let (mut gallery, pictures) = (Self::default(), pictures_in(opening.into_iter().chain(entries)));
        if pictures.is_empty() {
            return gallery;
        }
        let mut notes = HashMap::<&str, Vec<&PictureNote>>::new();
        for entry in entries {
            if let Body::Picture(note) = &entry.body {
                notes.entry(&note.sha256).or_default().push(note);
            }
        }
        let mut fates = Vec::new();
        for (index, picture) in pictures.iter().enumerate() {
            let notes = notes.get(picture.file.sha256.as_str()).map_or(&[][..], Vec::as_slice);
            let is_recent = pictures.len() - index <= LIMIT.images;
            fates.push(gallery.fate(scope, model, picture, notes, is_recent).await);
        }
        keep_within_limits(
            &pictures,
            &mut fates,
            (room / 3 / IMAGE_TOKENS).clamp(1, LIMIT.images as u64) as usize,
        );
        let alone = |at: usize| {
            pictures
                .iter()
                .filter(|other| other.entry == pictures[at].entry)
                .nth(1)
                .is_none()
        };
        for (at, (picture, fate)) in pictures.iter().zip(fates).enumerate() {
            let (lines, images) = gallery.entries.entry(picture.entry).or_default();
            let words = match fate {
                Fate::Told(words) => words,
                Fate::Shown(prepared, parts) => match prepared.images(parts).await {
                    Err(why) => unfit(&why),
                    Ok(loaded) => {
                        images.extend(loaded);
                        gallery.shown.push(picture.clone());
                        let Fitted {
                            original,
                            scaled,
                            parts: all,
                        } = &prepared.fitted;
                        if original == scaled && all.len() == 1 && alone(at) {
                            continue;
                        }
                        caption(&prepared.fitted, parts)
                    }
                },
            };
            lines.extend(["\n", &WORDS.fill("line", &[("path", &picture.path), ("words", &words)])]);
            gallery
                .first_paths
                .entry(picture.entry)
                .or_insert_with(|| picture.path.clone());
        }
        gallery
    }

    pub fn has_pictures(&self, seq: u64) -> bool {
        self.entries.contains_key(&seq)
    }

    /// An entry's text with what there is to say of its pictures, and its images.
    pub fn add_to(&self, seq: u64, text: String) -> (String, Vec<Image>) {
        match self.entries.get(&seq) {
            // `read` gives only the path, which the line says too.
            Some((lines, images)) if self.first_paths.get(&seq) == Some(&text) => {
                (lines.trim_start().into(), images.clone())
            }
            Some((lines, images)) => (text + lines, images.clone()),
            None => (text, Vec::new()),
        }
    }

    /// What becomes of a picture if the request has room for it. `notes` are those on its content.
    async fn fate(
        &mut self,
        scope: &Scope,
        model: &Model,
        picture: &Picture,
        notes: &[&PictureNote],
        is_recent: bool,
    ) -> Fate {
        let told = |part, values: &[(&str, &dyn Display)]| Fate::Told(WORDS.fill(part, values));
        // A failure holds for one entry, so that reading the file again tries again.
        let failure = |model: &Model| {
            notes
                .iter()
                .find(|note| note.failed && note.entry == picture.entry && note.model == model.name)
        };
        let describers: &[Arc<Model>] = &scope.config.pictures.describers;
        let sees = model.takes_images && failure(model).is_none();
        if !sees {
            if let Some(note) = notes.iter().find(|note| !note.failed) {
                return told("described", &[("model", &note.model), ("description", &note.text)]);
            }
            match (describers.iter().find_map(|it| failure(it)), failure(model)) {
                (Some(note), _) if note.model != model.name => return told("not described", &[("why", &note.text)]),
                (tried, Some(note)) if tried.is_some() || describers.is_empty() => {
                    return told("refused", &[("why", &note.text)]);
                }
                _ if describers.is_empty() => return told("text only", &[("model", &model.name)]),
                _ if !is_recent => return told("too many", &[]),
                _ => {}
            }
        }
        match pictures::prepare(&scope.config, &scope.blobs, &picture.file).await {
            Err(why) => Fate::Told(unfit(&why)),
            Ok(prepared) if sees => Fate::Shown(prepared, 0),
            Ok(prepared) => {
                if self
                    .undescribed
                    .iter()
                    .all(|(other, _)| other.file.sha256 != picture.file.sha256)
                {
                    self.undescribed.push((picture.clone(), prepared));
                }
                told("to describe", &[])
            }
        }
    }
}

fn pictures_in<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<Picture> {
    let (mut pictures, mut round) = (Vec::new(), 0);
    for entry in entries {
        let picture = |path: &String, file: &FileRef| Picture {
            entry: entry.seq,
            path: path.clone(),
            file: file.clone(),
            is_new: false,
            round,
        };
        match &entry.body {
            Body::Input(input) => {
                let files = input.files.iter().filter(|it| pictures::is_named_as_one(&it.file));
                pictures.extend(files.map(|it| picture(&it.path, &it.file)));
            }
            Body::Result(result) => pictures.extend(result.pictures.iter().map(|it| picture(&it.name, it))),
            Body::Reply(_) => round += 1,
            _ => {}
        }
    }
    pictures
        .iter_mut()
        .for_each(|picture| picture.is_new = picture.round == round);
    pictures
}

/// Decides how many parts of each picture are shown. A round gets at most `at_once` images, which compaction can then
/// always keep. When it does not fit beside the earlier ones, the oldest go until half of the limit is free.
fn keep_within_limits(pictures: &[Picture], fates: &mut [Fate], at_once: usize) {
    let (mut oldest, mut start, mut total) = (0, 0, Load::default());
    for round in pictures.chunk_by(|one, next| one.round == next.round) {
        let mut added = Load::default();
        for fate in &mut fates[start..start + round.len()] {
            let Fate::Shown(prepared, count) = fate else { continue };
            let fits = |count: &usize| added.and(Load::of(prepared, *count)).is_within(at_once, LIMIT.bytes);
            match (1..=prepared.fitted.parts.len()).take_while(fits).last() {
                // Only a picture that could never be shown whole is shown in part.
                Some(parts) if parts == prepared.fitted.parts.len() || added.images == 0 => {
                    *count = parts;
                    added = added.and(Load::of(prepared, parts));
                }
                _ => *fate = Fate::Told(WORDS.part("too many").into()),
            }
        }
        total = total.and(added);
        if !total.is_within(LIMIT.images, LIMIT.bytes) {
            while oldest < start && !total.is_within(LIMIT.images / 2, LIMIT.bytes / 2) {
                if let Fate::Shown(prepared, count) = &fates[oldest] {
                    let gone = Load::of(prepared, *count);
                    total = Load {
                        images: total.images - gone.images,
                        bytes: total.bytes - gone.bytes,
                    };
                    fates[oldest] = Fate::Told(WORDS.part("earlier").into());
                }
                oldest += 1;
            }
        }
        start += round.len();
    }
}

impl Load {
    fn of(prepared: &Prepared, parts: usize) -> Self {
        Self {
            images: parts,
            bytes: prepared.fitted.parts.iter().take(parts).map(|(_, bytes)| bytes).sum(),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            images: self.images + other.images,
            bytes: self.bytes + other.bytes,
        }
    }

    fn is_within(self, images: usize, bytes: usize) -> bool {
        self.images <= images && self.bytes <= bytes
    }
}

fn unfit(why: &PictureError) -> String {
    WORDS.fill("unfit", &[("why", why)])
}

/// Both sizes are given, because a model that crops a picture or clicks on it needs the original's pixels.
fn caption(
    Fitted {
        original,
        scaled,
        parts,
    }: &Fitted,
    shown: usize,
) -> String {
    let size = |part, (width, height): &(u32, u32)| WORDS.fill(part, &[("width", width), ("height", height)]);
    let mut caption = size("shown", original);
    if scaled != original {
        caption += &size("scaled", scaled);
    }
    if parts.len() > 1 {
        let start = if original.1 > original.0 { "top" } else { "left" };
        caption += &WORDS.fill("sliced", &[("parts", &parts.len()), ("start", &start)]);
    }
    if shown < parts.len() {
        caption += &WORDS.fill("cut", &[("parts", &shown)]);
    }
    caption
}
