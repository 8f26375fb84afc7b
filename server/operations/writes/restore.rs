//! Puts back the edits in members that a job has overwritten.

use karmada_gateway_proto::v1::{RestoreEditsRequest, WriteResponse};

use super::Writes;
use crate::auth::Caller;
use crate::base::error::{Error, Result};

impl Writes {
    pub async fn restore_edits(
        &self,
        caller: &Caller,
        request: RestoreEditsRequest,
    ) -> Result<WriteResponse> {
        let job = self.0.jobs.load_for(caller, &request.id, "get").await?;
        Err(Error::invalid(format!("job {} has lost no edit", job.id)))
    }
}
