//! Workflows and fan-out.

pub(crate) fn install(_registry: &crate::Registry) -> crate::Result<()> {
    Ok(())
}
