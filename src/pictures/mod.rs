//! Pictures as models get them: upright, scaled to fit, and prepared only once.

mod keep;

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use keep::keep;
use parking_lot::Mutex;

pub use crate::convert::picture::{Fitted, PictureError};
use crate::{
    adapters::model::Image,
    config::Config,
    convert::{self, ConvertError, Job, picture},
    domain::FileRef,
    store::{private_folder, replace_file},
    workspace::Blobs,
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const KEPT_DAYS: u32 = 30;

/// Whether an attachment is meant as a picture. An SVG is text, which `read` gives.
pub fn is_named_as_one(file: &FileRef) -> bool {
    mime_guess::from_path(&file.name)
        .first()
        .is_some_and(|kind| kind.type_() == "image" && kind.subtype() != "svg")
}

/// A picture that waits in the cache, in the form of [`picture::answer`].
#[derive(Clone, Debug)]
pub struct Prepared {
    pub fitted: Fitted,
    path: PathBuf,
}

impl From<io::Error> for PictureError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub async fn prepare(config: &Config, blobs: &Blobs, file: &FileRef) -> Result<Prepared, PictureError> {
    let path = cached(config, file);
    if !is_prepared(config, file) {
        let job = Job::Picture {
            max_side: config.pictures.max_side,
        };
        let (blobs, file) = (blobs.clone(), file.clone());
        let content = blocking(move || {
            blobs
                .read(&file)
                .map_err(|error| PictureError::Failed(error.to_string()))
        })
        .await?;
        let answer = match convert::run(job, content).await {
            Ok(answer) => answer,
            // These are kept too, or each later model call would wait for the same failure.
            Err(ConvertError::TooLarge(_)) => picture::answer(Err(PictureError::TooLarge)),
            Err(ConvertError::Damaged(why)) => picture::answer(Err(PictureError::Damaged(why))),
            Err(error) => return Err(PictureError::Failed(error.to_string())),
        };
        let (folder, path) = (config.home.picture_cache(), path.clone());
        blocking(move || Ok(save(&folder, &path, &answer)?)).await?;
    }
    blocking(move || {
        Ok(Prepared {
            fitted: open(&path)?.0,
            path,
        })
    })
    .await
}

/// Whether [`prepare`] can do without the pinned file.
pub fn is_prepared(config: &Config, file: &FileRef) -> bool {
    cached(config, file).exists()
}

fn cached(config: &Config, file: &FileRef) -> PathBuf {
    Blobs::new(config.home.picture_cache())
        .path(file)
        .with_extension(config.pictures.max_side.to_string())
}

fn save(folder: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    static SWEPT: Mutex<Option<Instant>> = Mutex::new(None);
    private_folder(folder)?;
    replace_file(path, content)?;
    if let Some(mut swept) = SWEPT
        .try_lock()
        .filter(|swept| swept.is_none_or(|at| at.elapsed() > DAY))
    {
        *swept = Some(Instant::now());
        let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let old = fs::read_dir(folder)?
            .flatten()
            .filter(|entry| age(entry) > Some(DAY * KEPT_DAYS));
        old.for_each(|entry| _ = fs::remove_file(entry.path()));
    }
    Ok(())
}

impl Prepared {
    /// Its first `count` parts.
    pub async fn images(&self, count: usize) -> Result<Vec<Image>, PictureError> {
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

fn open(path: &Path) -> Result<(Fitted, BufReader<File>), PictureError> {
    let (mut file, mut line) = (BufReader::new(File::open(path)?), String::new());
    file.read_line(&mut line)?;
    let outcome: Result<Fitted, PictureError> = serde_json::from_str(&line).map_err(io::Error::from)?;
    Ok((outcome?, file))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, PictureError> + Send + 'static,
) -> Result<T, PictureError> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from)?
}
