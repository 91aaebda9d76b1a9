//! The recipes that a recipe calls. Each is planned once, however often it is called.

use std::{collections::HashMap, sync::Arc};

use super::{Plan, Recipe, Setting, check::plan_within, suggestion};
use crate::{JsonObject, headline};

#[derive(Default)]
pub(super) struct Callees {
    plans: HashMap<String, Result<Arc<Plan>, Vec<String>>>,
    /// The calls that lead to the recipe which is being read.
    trail: Vec<String>,
    /// Each one as it was written.
    pub recipes: JsonObject,
}

/// How many of a callee's faults its caller repeats. Each caller up the chain would multiply them.
const FAULTS_PASSED_UP: usize = 10;

/// Whatever `limits.maxDepth` allows, since all the levels are on one stack.
const MAX_LEVELS: usize = 8;

impl Callees {
    pub fn plan(&mut self, name: &str, setting: Setting) -> Result<Arc<Plan>, Vec<String>> {
        let chain = || self.trail.iter().map(String::as_str).chain([name]).collect::<Vec<_>>().join(" → ");
        if self.trail.iter().any(|caller| caller == name) {
            return Err(vec![format!("a recipe cannot call itself ({}); use a loop of edges", chain())]);
        }
        let depth = self.plans.get(name).and_then(|known| known.as_ref().ok()).map_or(1, |plan| plan.depth);
        // The run is one level, and so is the turn of an agent in the innermost recipe.
        let most = setting.directory.max_depth();
        if self.trail.len() + depth as usize >= most as usize {
            return Err(vec![format!("recipes nest too deep at {}; limits.maxDepth is {most}", chain())]);
        }
        if self.trail.len() + depth as usize >= MAX_LEVELS {
            return Err(vec![format!("recipes nest too deep at {}; the most is {MAX_LEVELS} levels", chain())]);
        }
        if !self.plans.contains_key(name) {
            let planned = self.read(name, setting);
            self.plans.insert(name.to_owned(), planned);
        }
        self.plans[name].clone()
    }

    fn read(&mut self, name: &str, setting: Setting) -> Result<Arc<Plan>, Vec<String>> {
        let configured = setting.directory.recipes();
        let recipe = match setting.called.and_then(|called| called.get(name)) {
            Some(stored) => Recipe::from(stored.clone()),
            None => configured.get(name).map(Arc::unwrap_or_clone).ok_or_else(|| {
                let hint = suggestion(name, configured.ids().iter().map(String::as_str));
                vec![format!("the config has no recipe {:?}; {hint}", headline(name, 80))]
            })?,
        };
        self.trail.push(name.to_owned());
        let planned = plan_within(&recipe, Setting { payload: None, ..setting }, self);
        self.trail.pop();
        self.recipes.insert(name.to_owned(), recipe.json().clone());
        let within = |fault: &String| format!("in {name:?}, {fault}");
        planned.map(Arc::new).map_err(|faults| faults.iter().take(FAULTS_PASSED_UP).map(within).collect())
    }
}
