//! What holds for any arguments that are mended.

use super::{
    meant::{Author, mend},
    schemas::{fan_out, new_session, object, turn_options},
};
use crate::JsonObject;

pub(crate) fn arguments(json: &str) {
    let Ok(given) = serde_json::from_str::<JsonObject>(json) else { return };
    let schema = object([turn_options(), new_session(), fan_out()], &["prompt"]);
    for author in [Author::Callboard, Author::Specialist] {
        let mended = |mut fields: JsonObject| {
            mend(&mut fields, &schema, author);
            fields
        };
        let once = mended(given.clone());
        assert_eq!(mended(once.clone()), once, "what was mended is mended again");
        assert!(author == Author::Callboard || once.keys().eq(given.keys()), "a specialist loses an argument");
    }
}
