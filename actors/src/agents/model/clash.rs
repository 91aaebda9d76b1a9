//! Tools of different sources that have one name.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::Value;

use super::{Tool, ToolContext, ToolOutput, ToolSpec};
use crate::{Result, headline};

const NAMES_SHOWN_CHARS: usize = 300;

/// Renames to `source__tool` each tool that has a `reserved` name, or that shares its name with another source's and
/// gives way. There is one warning for each source.
pub(crate) fn keep_apart(offered: &mut [(&String, Arc<dyn Tool>)], reserved: &[&str]) -> Vec<String> {
    let mut owners: HashMap<String, Vec<&String>> = HashMap::new();
    for (source, tool) in &*offered {
        owners.entry(tool.spec().shown().0.name.clone()).or_default().push(source);
    }
    let mut moved: IndexMap<&String, Vec<String>> = IndexMap::new();
    for (source, tool) in offered {
        let (spec, name) = (tool.spec(), tool.spec().name());
        let is_shared = owners[&spec.shown().0.name].iter().any(|owner| owner != source);
        if reserved.contains(&name) || (is_shared && spec.gives_way) {
            let spec = spec.renamed(format!("{source}__{name}"));
            moved.entry(source).or_default().push(spec.name().to_owned());
            *tool = Arc::new(Renamed { spec, tool: tool.clone() });
        }
    }
    let warning = |(source, names): (_, Vec<String>)| {
        let names = headline(&names.join(", "), NAMES_SHOWN_CHARS);
        format!("tools of {source:?} have its prefix, since other tools have their names: {names}")
    };
    moved.into_iter().map(warning).collect()
}

struct Renamed {
    spec: ToolSpec,
    tool: Arc<dyn Tool>,
}

#[async_trait]
impl Tool for Renamed {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput> {
        self.tool.call(arguments, context).await
    }
}
