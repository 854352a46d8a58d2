//! Fetching from the Hugging Face hub, into the cache that its other clients use too.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// One file of `repository`. A cached one is used without touching the network.
///
/// hf-hub stores whatever a server sends, even an error page, so `is_whole` has to tell.
pub fn fetch(
    repository: &str,
    file: &str,
    revision: Option<&str>,
    is_whole: fn(&Path) -> bool,
) -> Result<PathBuf> {
    #[cfg(feature = "hub")]
    let path = client::Request::new(repository, file, revision)
        .and_then(|request| request.fetch(is_whole));
    #[cfg(not(feature = "hub"))]
    let path = {
        let _ = (file, revision, is_whole);
        Err("padcod was built without its `hub` feature")
    };
    path.map_err(|cause| Error::Download {
        repository: repository.into(),
        cause: cause.to_string(),
    })
}

#[cfg(feature = "hub")]
mod client;
