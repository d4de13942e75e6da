//! Pipeline stages that only reshape their input.

mod shape;
mod template;

pub use shape::{Shaped, shape};
pub use template::render;
