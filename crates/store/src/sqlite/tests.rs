use std::os::unix::fs::PermissionsExt;

use super::*;

fn put(key: &str, value: &str) -> Change {
    (key.to_owned(), Some(value.into()))
}

fn contents(store: &SqliteStore) -> Vec<String> {
    let records = select_all(&store.connection).unwrap();
    records.into_iter().map(|(key, value)| format!("{key}={}", String::from_utf8(value).unwrap())).collect()
}

#[test]
fn changes_apply_in_order_and_outlive_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = SqliteStore::open(folder.path()).unwrap();
    store.commit(&[put("b", "1"), put("a", "1"), put("c", "1")]).unwrap();
    store.commit(&[put("b", "2"), put("c", "2"), ("c".to_owned(), None)]).unwrap();
    drop(store);
    assert_eq!(contents(&SqliteStore::open(folder.path()).unwrap()), ["a=1", "b=2"]);
}

#[test]
fn a_commit_that_does_not_fit_changes_nothing_and_can_be_repeated() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = SqliteStore::open(folder.path()).unwrap();
    store.connection.pragma_update(None, "max_page_count", 8).unwrap();
    let changes = [put("small", "1"), put("large", &"x".repeat(100_000))];
    assert!(store.commit(&changes).unwrap_err().to_string().contains("disk is full"));
    assert_eq!(contents(&store), [""; 0]);
    store.connection.pragma_update(None, "max_page_count", 1000).unwrap();
    store.commit(&changes).unwrap();
    assert_eq!(contents(&store).len(), 2);
}

#[test]
fn a_second_manager_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let _first = SqliteStore::open(folder.path()).unwrap();
    assert!(matches!(SqliteStore::open(folder.path()), Err(StoreError::InUse(_))));
}

#[test]
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    SqliteStore::open(folder.path())
        .unwrap()
        .connection
        .pragma_update(None, "user_version", FORMAT_VERSION + 1)
        .unwrap();
    assert!(matches!(SqliteStore::open(folder.path()), Err(StoreError::NewerFormat { .. })));
}

#[test]
fn a_record_that_is_set_aside_is_kept_but_not_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = SqliteStore::open(folder.path()).unwrap();
    store.commit(&[put("good", "1"), put("bad", "?")]).unwrap();
    store.set_aside("bad", "not JSON").unwrap();
    assert_eq!(contents(&store), ["good=1"]);
    let kept: Vec<u8> = store.connection.query_row("SELECT value FROM damaged", [], |row| row.get(0)).unwrap();
    assert_eq!(kept, b"?");
}

#[test]
fn no_other_account_can_read_the_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = SqliteStore::open(folder.path()).unwrap();
    store.commit(&[put("key", "secret")]).unwrap();
    for entry in fs::read_dir(folder.path()).unwrap() {
        let entry = entry.unwrap();
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{:?}", entry.path());
    }
}
