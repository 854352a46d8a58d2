//! Fetching from the Hugging Face hub, into the cache that its other clients use too.

use std::path::PathBuf;

use crate::{Error, Result};

/// The weight file of `repository`. A cached one is used without touching the network.
#[cfg(feature = "hub")]
pub fn fetch(repository: &'static str, revision: Option<&str>) -> Result<PathBuf> {
    let download = || {
        let (owner, name) = hf_hub::split_id(repository);
        let model =
            hf_hub::HFClient::builder().retry_max_attempts(2).build_sync()?.model(owner, name);
        let file = || model.download_file().filename("model.safetensors").maybe_revision(revision);
        file().local_files_only(true).send().or_else(|_| file().send())
    };
    download().map_err(|error| Error::Download { repository, cause: error.to_string() })
}

#[cfg(not(feature = "hub"))]
pub fn fetch(repository: &'static str, _revision: Option<&str>) -> Result<PathBuf> {
    Err(Error::Download { repository, cause: "padcod was built without its `hub` feature".into() })
}
