//! Debug information, which may lie in other files than the binary.

use std::sync::Arc;

use crate::Image;

pub struct DebugFile {
    pub image: Arc<Image>,
    /// The file to which `dwz` moved what several binaries share.
    pub shared: Option<Arc<Image>>,
}

impl DebugFile {
    pub fn images(&self) -> impl Iterator<Item = &Arc<Image>> {
        [&self.image].into_iter().chain(&self.shared)
    }
}

pub enum DebugSource {
    None,
    AtHand(DebugFile),
    Late(Box<dyn LateDebugFile>),
}

impl DebugSource {
    /// What the binary itself holds.
    pub fn within(image: &Arc<Image>) -> Self {
        match image.has_section(".debug_info") {
            true => Self::AtHand(DebugFile { image: image.clone(), shared: None }),
            false => Self::None,
        }
    }

    /// That of its file; 0 if there is none yet.
    pub fn device(&self) -> u64 {
        if let Self::AtHand(file) = self { file.image.device() } else { 0 }
    }
}

/// A debug file that must be fetched. Neither call waits.
pub trait LateDebugFile: Send {
    /// Says that it is wanted.
    fn start(&self);
    fn poll(&self) -> Option<DebugFile>;
}
