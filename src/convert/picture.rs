//! Turning a picture upright and scaling it to what models take.

use std::io::Cursor;

use crate::prompts::page;
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage, codecs::jpeg::JpegEncoder,
    imageops::FilterType, metadata::Orientation,
};
use serde::{Deserialize, Serialize};

/// A phone's 108-megapixel mode is within it.
const MAX_MEGAPIXELS: u64 = 120;
const MAX_DECODED_BYTES: u64 = 512 << 20;
/// A part above this is compressed as a photo, which leaves it far below every provider's limit.
const LOSSLESS_BYTES: usize = 1 << 20;
const JPEG_QUALITY: u8 = 85;
const JPEG_END: &[u8] = b"\xff\xd9";
/// A picture that is this many times longer than wide would be unreadable if it were scaled as one. A phone's screen is
/// just short of it.
const LONG: f64 = 2.5;
const MAX_PARTS: u32 = 16;

/// A picture as models get it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    /// Width and height when upright.
    pub original: (u32, u32),
    /// Of all parts together.
    pub scaled: (u32, u32),
    /// One, or the overlapping slices of a long picture from its top or left: each one's media type and size in bytes.
    pub parts: Vec<(String, usize)>,
}

/// Why no model can be shown a file.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum PictureError {
    #[error("{}", page!("pictures").fill("other format", &[("format", .0)]))]
    Format(String),
    #[error("{}", page!("pictures").part("no picture"))]
    NoPicture,
    #[error("{}", page!("pictures").fill("damaged", &[("why", .0)]))]
    Damaged(String),
    #[error("{}", page!("pictures").fill("too large", &[("limit", &MAX_MEGAPIXELS)]))]
    TooLarge,
    #[error("{}", page!("pictures").fill("not opened", &[("why", .0)]))]
    Failed(String),
}

impl From<ImageError> for PictureError {
    fn from(error: ImageError) -> Self {
        if matches!(error, ImageError::Limits(_)) {
            Self::TooLarge
        } else {
            Self::Damaged(error.to_string())
        }
    }
}

/// The format of a picture, also of one that models do not take, going by its first bytes.
pub fn format_of(content: &[u8]) -> Option<&'static str> {
    match content.get(4..12) {
        Some(b"ftypheic" | b"ftypheix" | b"ftyphevc" | b"ftypmif1" | b"ftypmsf1") => Some("heic"),
        Some(b"ftypavif" | b"ftypavis") => Some("avif"),
        _ if content.starts_with(b"II*\0") || content.starts_with(b"MM\0*") => Some("tiff"),
        // A text may start with these two letters as well, but it has no zeros after them.
        _ if content.starts_with(b"BM") && content.get(6..10) == Some(&[0; 4]) => Some("bmp"),
        _ => crate::domain::picture_format(content),
    }
}

/// The child's answer: what came of the picture as a line of JSON, and then the bytes of its parts.
pub fn answer(outcome: Result<(Fitted, Vec<u8>), PictureError>) -> Vec<u8> {
    let line = serde_json::json!(outcome.as_ref().map(|(fitted, _)| fitted));
    [
        format!("{line}\n").into_bytes(),
        outcome.map(|(_, data)| data).unwrap_or_default(),
    ]
    .concat()
}

/// Gives the parts' bytes one after another. No side of a part is longer than `max_side`.
pub fn fit(content: &[u8], max_side: u32) -> Result<(Fitted, Vec<u8>), PictureError> {
    let name = format_of(content).ok_or(PictureError::NoPicture)?;
    let format = ImageFormat::from_extension(name).filter(ImageFormat::reading_enabled);
    let format = format.ok_or_else(|| PictureError::Format(name.to_uppercase()))?;
    let mut decoder = ImageReader::with_format(Cursor::new(content), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_MEGAPIXELS * 1_000_000 || decoder.total_bytes() > MAX_DECODED_BYTES {
        return Err(PictureError::TooLarge);
    }
    if width.min(height) == 0 {
        return Err(PictureError::Damaged(page!("pictures").part("no pixels").into()));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    // Also a picture that goes as it is gets decoded, since a provider would refuse the whole request for a damaged one.
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let original = (picture.width(), picture.height());
    // Local servers often lack WebP, some providers refuse a GIF, and they may refuse a JPEG whose end is missing.
    let usual = format == ImageFormat::Png || format == ImageFormat::Jpeg && content.ends_with(JPEG_END);
    let is_ready = orientation == Orientation::NoTransforms && width.max(height) <= max_side;
    if usual && is_ready && content.len() <= LOSSLESS_BYTES {
        let parts = vec![(format.to_mime_type().into(), content.len())];
        return Ok((
            Fitted {
                original,
                scaled: original,
                parts,
            },
            content.into(),
        ));
    }
    let (scale, slices) = plan(width.min(height), width.max(height), max_side);
    let scaled = |side: u32| ((f64::from(side) * scale).round() as u32).max(1);
    let (mut parts, mut data) = (Vec::new(), Vec::new());
    for (start, length) in slices {
        let slice = match original {
            _ if length == width.max(height) => std::mem::take(&mut picture),
            (width, height) if height > width => picture.crop_imm(0, start, width, length),
            (_, height) => picture.crop_imm(start, 0, length, height),
        };
        let size = (
            scaled(slice.width()).min(max_side),
            scaled(slice.height()).min(max_side),
        );
        let (format, bytes) = encode(&shrink(slice, size), format == ImageFormat::Jpeg)?;
        parts.push((format.to_mime_type().into(), bytes.len()));
        data.extend(bytes);
    }
    Ok((
        Fitted {
            original,
            scaled: (scaled(original.0), scaled(original.1)),
            parts,
        },
        data,
    ))
}

/// The scale, and where along the long side each slice starts and how long it is.
fn plan(short: u32, long: u32, max_side: u32) -> (f64, Vec<(u32, u32)>) {
    if long <= max_side || f64::from(long) < f64::from(short) * LONG {
        return ((f64::from(max_side) / f64::from(long)).min(1.0), vec![(0, long)]);
    }
    // Slices overlap by a twentieth, so that a line of text that one of them cuts is whole in the next.
    let length = max_side
        .max(short)
        .max((u64::from(long) * 20).div_ceil(u64::from(MAX_PARTS) * 19) as u32);
    let overlap = length / 20;
    let count = (long - overlap).div_ceil(length - overlap);
    let step = (long - overlap).div_ceil(count);
    let slices = (0..count)
        .map(|index| index * step)
        .map(|start| (start, (step + overlap).min(long - start)));
    (f64::from(max_side) / f64::from(length), slices.collect())
}

fn shrink(picture: DynamicImage, (width, height): (u32, u32)) -> DynamicImage {
    match picture.height() / height {
        _ if (picture.width(), picture.height()) == (width, height) => picture,
        // Averaging is much quicker than a filter, and as good when many pixels become one.
        3.. => picture.thumbnail_exact(width, height),
        _ => picture.resize_exact(width, height, FilterType::CatmullRom),
    }
}

/// Screenshots and drawings stay lossless while that is small.
fn encode(picture: &DynamicImage, is_photo: bool) -> Result<(ImageFormat, Vec<u8>), ImageError> {
    let (flat, mut bytes) = (DynamicImage::from(on_white(picture)), Vec::new());
    if !is_photo {
        flat.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= LOSSLESS_BYTES {
            return Ok((ImageFormat::Png, bytes));
        }
        bytes.clear();
    }
    flat.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY))?;
    Ok((ImageFormat::Jpeg, bytes))
}

/// Transparent pixels are mostly black underneath, which would hide black text on them.
fn on_white(picture: &DynamicImage) -> RgbImage {
    if !picture.color().has_alpha() {
        return picture.to_rgb8();
    }
    let clear = picture.to_rgba8();
    RgbImage::from_fn(clear.width(), clear.height(), |x, y| {
        let [red, green, blue, alpha] = clear.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|colour| (255 - (255 - colour) * alpha / 255) as u8))
    })
}
