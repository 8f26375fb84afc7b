//! Names the fault of a certificate that rustls reports as a fault of its key.

use std::error::Error;

/// Why the certificate is refused, if it is for its version.
pub fn version_fault(error: &(dyn Error + 'static)) -> Option<&'static str> {
    // The error's own type is webpki's, which rustls hides.
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    causes
        .any(|cause| cause.to_string().contains("UnsupportedCertVersion"))
        .then_some(
            "its certificate is X.509 version 1, and only version 3 can be used; \
         issue it again with an extension, as `openssl x509 -req -extfile` does",
        )
}
