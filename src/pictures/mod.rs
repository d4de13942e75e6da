//! Pictures as models get them: upright, scaled to fit, and prepared only once.

mod fit;

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

pub use fit::{Fitted, Unfit, fit, format_of};

use crate::{config::Config, domain::FileRef, model::Image, workspace::Blobs};

/// Whether an attachment is meant as a picture. An SVG is text, which `read` gives.
pub fn is_named_as_one(file: &FileRef) -> bool {
    mime_guess::from_path(&file.name).first().is_some_and(|kind| kind.type_() == "image" && kind.subtype() != "svg")
}

/// A picture that waits in the cache: a line of JSON, and then the bytes of its parts.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub fitted: Fitted,
    path: PathBuf,
}

impl From<io::Error> for Unfit {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub async fn prepare(config: &Config, blobs: &Blobs, file: &FileRef) -> Result<Prepared, Unfit> {
    let (source, max_side, path) = (blobs.path(file), config.pictures.max_side, cached(config, file));
    let folder = config.home.root().join("cache/pictures");
    blocking(move || {
        if !path.exists() {
            let (outcome, data) = match fit(&fs::read(source)?, max_side) {
                Ok((fitted, data)) => (Ok(fitted), data),
                Err(unfit) => (Err(unfit), Vec::new()),
            };
            fs::create_dir_all(&folder)?;
            let draft = tempfile::NamedTempFile::new_in(&folder)?;
            fs::write(&draft, [format!("{}\n", serde_json::json!(outcome)).into_bytes(), data].concat())?;
            draft.persist(&path).map_err(io::Error::from)?;
        }
        Ok(Prepared { fitted: open(&path)?.0, path })
    })
    .await
}

/// Whether [`prepare`] can do without the pinned file.
pub fn is_prepared(config: &Config, file: &FileRef) -> bool {
    cached(config, file).exists()
}

fn cached(config: &Config, file: &FileRef) -> PathBuf {
    let path = Blobs::new(config.home.root().join("cache/pictures")).path(file);
    path.with_extension(config.pictures.max_side.to_string())
}

impl Prepared {
    /// Its first `count` parts.
    pub async fn images(&self, count: usize) -> Result<Vec<Image>, Unfit> {
        let path = self.path.clone();
        blocking(move || {
            let (fitted, mut file) = open(&path)?;
            let part = |(media_type, bytes)| {
                let mut data = vec![0; bytes];
                file.read_exact(&mut data)?;
                Ok(Image { media_type, data })
            };
            fitted.parts.into_iter().take(count).map(part).collect()
        })
        .await
    }
}

fn open(path: &Path) -> Result<(Fitted, BufReader<File>), Unfit> {
    let (mut file, mut line) = (BufReader::new(File::open(path)?), String::new());
    file.read_line(&mut line)?;
    let outcome: Result<Fitted, Unfit> = serde_json::from_str(&line).map_err(io::Error::from)?;
    Ok((outcome?, file))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Unfit> + Send + 'static) -> Result<T, Unfit> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from)?
}
