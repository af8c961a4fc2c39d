use fenced_writer::store::{Bytes, Registry};

use crate::decide::{Roster, shared_prefix};
use crate::model::world::fence;

fn with_one_view() -> Roster {
    Roster::default().amended(|roster| roster.admit("v", Some(7))).unwrap()
}

#[test]
fn the_stored_form_is_stable() {
    let stored = b"\x01\x81\xa1v\x83\xa5epoch\x01\xa5stamp\x07\xa8emptying\xc2";
    let registry = Registry { generation: 1, views: Bytes::from_static(stored) };
    assert_eq!(with_one_view().encode().unwrap(), registry);
    assert_eq!(Roster::decode(&registry).unwrap(), with_one_view());
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let registry = Registry { generation: 1, views: Bytes::from_static(b"\x02") };
    assert!(Roster::decode(&registry).unwrap_err().to_string().contains("format 2"));
}

#[test]
fn only_a_new_stamp_starts_a_new_epoch_and_not_during_a_rebuild() {
    let roster = with_one_view();
    for stamp in [None, Some(7)] {
        assert_eq!(roster.amended(|next| next.admit("v", stamp)), None);
    }
    let emptied = roster.amended(|next| next.admit("v", Some(8))).unwrap().terms(&["v".into()]);
    assert_eq!((emptied.generation, emptied.epochs), (2, vec![2]));

    let rebuilding = roster.amended(|next| next.set_emptying("v", true)).unwrap();
    assert!(rebuilding.is_emptying("v") && !roster.is_emptying("v"));
    assert_eq!(rebuilding.amended(|next| next.admit("v", Some(8))), None);
}

#[test]
fn once_a_stamp_is_condemned_only_its_clear_ends_the_emptying() {
    assert_eq!(with_one_view().amended(|next| next.condemn("v", 7)), None);
    let asked = with_one_view().amended(|next| next.set_emptying("v", true)).unwrap();
    assert!(!asked.amended(|next| next.set_emptying("v", false)).unwrap().is_emptying("v"));

    let condemned = asked.amended(|next| next.condemn("v", 7)).unwrap();
    assert_eq!((asked.condemned("v"), condemned.condemned("v")), (None, Some(7)));
    assert_eq!(Roster::decode(&condemned.encode().unwrap()).unwrap(), condemned);
    assert_eq!(condemned.amended(|next| next.condemn("v", 8)), None);
    assert_eq!(condemned.amended(|next| next.cleared("v", 6, 8)), None);

    let cleared = condemned.amended(|next| next.cleared("v", 7, 8)).unwrap();
    assert_eq!((cleared.is_emptying("v"), cleared.condemned("v")), (false, None));
    assert_eq!(cleared.terms(&["v".into()]).epochs, [4]);
}

#[test]
fn a_process_settles_keys_only_if_its_views_are_those_listed_and_none_is_emptying() {
    let roster = with_one_view();
    assert!(roster.terms(&["v".into()]).settles);
    assert!(!roster.terms(&["v".into(), "unlisted".into()]).settles);
    let lacking = roster.terms(&[]);
    assert_eq!((lacking.settles, lacking.missing), (false, vec!["v".to_owned()]));
    let rebuilding = roster.amended(|next| next.set_emptying("v", true)).unwrap();
    assert!(!rebuilding.terms(&["v".into()]).settles);
    assert!(!roster.amended(|next| next.retire("v")).unwrap().encode().unwrap().has_views());
}

#[test]
fn a_marker_goes_as_far_as_the_view_that_has_least() {
    let mark =
        |prefixes: [Option<u64>; 2]| shared_prefix(prefixes.map(|p| p.map(fence)).into_iter());
    assert_eq!(mark([Some(3), Some(1)]), Some(fence(1)));
    assert_eq!((mark([Some(3), None]), mark([Some(3), Some(0)])), (None, None));
}
