//! Pipeline stages that only reshape their input.

mod shape;
mod size;
mod template;

pub use shape::{Shaped, shape};
pub use size::gather;
pub use template::render;
