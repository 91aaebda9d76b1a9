//! What holds for anything that git says of a working tree.

use super::status::{Status, read_blobs};
use crate::git::fields;

/// No name or content of a file passes for a record.
pub(crate) fn records(input: &[u8]) {
    Status::read(b"", input).0.add_differences(b"", input);
    read_blobs(input);

    let batch = [format!("a blob {}\n", input.len()).as_bytes(), input, b"\nb missing\n"].concat();
    assert_eq!(read_blobs(&batch), [("a".to_owned(), input.to_vec())]);
    let Some(name) = fields(input).next() else { return };
    for start in ["1 .M N... 100644 100644 100644 a b ", "u UU N... 100644 100644 100644 100644 b a c "] {
        let (status, _) = Status::read(b"", &[start.as_bytes(), name].concat());
        assert_eq!(status.files, [(name.to_vec(), Some("a".to_owned()))].into());
    }
}
