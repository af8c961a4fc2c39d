//! Safety and liveness checks for [stateright] models.
//!
//! stateright's `eventually` is unsound on cycles and joins, so liveness is checked as two facts
//! under the model's finite fault budget: the state graph has no cycle, and every state with no
//! action left meets the goal.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;

use stateright::{Checker, HasDiscoveries, Model, Property};

/// Explores every state, asserting that each `always` property holds and that each `sometimes`
/// property is reached. Returns the number of states.
pub fn assert_safe<M>(model: M) -> usize
where
    M: Model + Send + Sync + 'static,
    M::State: Debug + Clone + Hash + PartialEq + Send + Sync,
    M::Action: Debug + Clone + PartialEq,
{
    // A broken core may have endless states, so the first counterexample ends the search.
    let checker = model.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    for Property { name, expectation, .. } in checker.model().properties() {
        if expectation.discovery_is_failure() && checker.discovery(name).is_some() {
            checker.assert_no_discovery(name);
        }
    }
    checker.assert_properties();
    checker.unique_state_count()
}

/// Asserts that the checker finds a counterexample to the `always` property of that name.
pub fn assert_violates<M>(model: M, property: &'static str)
where
    M: Model + Send + Sync + 'static,
    M::State: Debug + Clone + Hash + PartialEq + Send + Sync,
    M::Action: Debug + Clone + PartialEq,
{
    let wanted = HasDiscoveries::AnyOf([property].into());
    let checker = model.checker().finish_when(wanted).spawn_bfs().join();
    checker.assert_any_discovery(property);
}

/// A run that never reaches its goal, as the actions that lead there.
#[derive(Debug)]
pub enum NotLive {
    /// The last action returns to a state already on the path, so the run can go on for ever.
    Cycle(Vec<String>),
    /// No action is left and the goal is not met.
    Stuck(Vec<String>),
}

/// Checks that every run of `model` ends, and ends in a state that meets `goal`. Returns the
/// number of states. An action that changes nothing does not count as one.
pub fn check_liveness<M>(model: &M, goal: impl Fn(&M::State) -> bool) -> Result<usize, NotLive>
where
    M: Model,
    M::State: Clone + Hash + Eq,
    M::Action: Debug + Clone,
{
    let mut on_path = HashMap::new();
    for start in model.init_states() {
        let mut path: Vec<Visit<M>> = Vec::new();
        let mut next = Some(start);
        loop {
            if let Some(state) = next.take() {
                match on_path.get(&state) {
                    Some(true) => return Err(NotLive::Cycle(describe(&path))),
                    Some(false) => {}
                    None => {
                        let visit = Visit::new(model, state);
                        if visit.untried.is_empty() && !goal(&visit.state) {
                            return Err(NotLive::Stuck(describe(&path)));
                        }
                        on_path.insert(visit.state.clone(), true);
                        path.push(visit);
                    }
                }
            }
            let Some(mut visit) = path.pop() else { break };
            if let Some((action, state)) = visit.untried.pop() {
                visit.taken = Some(action);
                next = Some(state);
                path.push(visit);
            } else {
                on_path.insert(visit.state, false);
            }
        }
    }
    Ok(on_path.len())
}

/// A state on the depth-first path.
struct Visit<M: Model> {
    state: M::State,
    taken: Option<M::Action>,
    untried: Vec<(M::Action, M::State)>,
}

impl<M: Model<State: Eq, Action: Clone>> Visit<M> {
    fn new(model: &M, state: M::State) -> Self {
        let mut actions = Vec::new();
        model.actions(&state, &mut actions);
        let untried = actions
            .into_iter()
            .filter_map(|action| Some((action.clone(), model.next_state(&state, action)?)))
            .filter(|(_, next)| *next != state)
            .collect();
        Self { state, taken: None, untried }
    }
}

fn describe<M: Model<Action: Debug>>(path: &[Visit<M>]) -> Vec<String> {
    let taken = path.iter().filter_map(|visit| visit.taken.as_ref());
    taken.map(|action| format!("{action:?}")).collect()
}

#[cfg(test)]
mod tests {
    use stateright::Property;

    use super::*;

    /// A graph given by its edges, starting at node 0.
    struct Graph(&'static [(u8, u8)]);

    impl Model for Graph {
        type State = u8;
        type Action = u8;

        fn init_states(&self) -> Vec<u8> {
            vec![0]
        }

        fn actions(&self, state: &u8, actions: &mut Vec<u8>) {
            actions.extend(self.0.iter().filter(|edge| edge.0 == *state).map(|edge| edge.1));
        }

        fn next_state(&self, _: &u8, target: u8) -> Option<u8> {
            Some(target)
        }

        fn properties(&self) -> Vec<Property<Self>> {
            vec![Property::always("small", |_, node| *node < 9)]
        }
    }

    #[test]
    fn a_join_is_no_cycle() {
        let diamond = Graph(&[(0, 1), (0, 2), (1, 3), (2, 3), (3, 3)]);
        assert_eq!(check_liveness(&diamond, |node| *node == 3).unwrap(), 4);
        assert_eq!(assert_safe(diamond), 4);
    }

    #[test]
    fn a_cycle_is_found_even_with_a_way_out() {
        let verdict = check_liveness(&Graph(&[(0, 1), (1, 0), (1, 3)]), |node| *node == 3);
        assert!(matches!(verdict, Err(NotLive::Cycle(path)) if path == ["1", "0"]));
    }

    #[test]
    fn a_dead_end_short_of_the_goal_is_found() {
        let verdict = check_liveness(&Graph(&[(0, 2), (0, 3)]), |node| *node == 3);
        assert!(matches!(verdict, Err(NotLive::Stuck(path)) if path == ["2"]));
    }

    #[test]
    #[should_panic(expected = "small")]
    fn a_guard_that_breaks_nothing_fails() {
        assert_violates(Graph(&[(0, 1)]), "small");
    }
}
