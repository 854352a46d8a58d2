//! Fetching from the Hugging Face hub, into the cache that its other clients use too.

use std::path::PathBuf;

use crate::{Error, Result};

/// One file of `repository`. A cached one is used without touching the network.
#[cfg(feature = "hub")]
pub fn fetch(repository: &str, file: &str, revision: Option<&str>) -> Result<PathBuf> {
    let download = || {
        let (owner, name) = hf_hub::split_id(repository);
        let model =
            hf_hub::HFClient::builder().retry_max_attempts(2).build_sync()?.model(owner, name);
        let request = || model.download_file().filename(file).maybe_revision(revision);
        request().local_files_only(true).send().or_else(|_| request().send())
    };
    download().map_err(|error| Error::Download {
        repository: repository.into(),
        cause: error.to_string(),
    })
}

#[cfg(not(feature = "hub"))]
pub fn fetch(repository: &str, _file: &str, _revision: Option<&str>) -> Result<PathBuf> {
    let cause = "padcod was built without its `hub` feature".into();
    Err(Error::Download { repository: repository.into(), cause })
}
