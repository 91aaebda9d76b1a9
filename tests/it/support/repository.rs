//! A git repository with one commit, as a user's project.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

/// Makes `project` in `parent`. Its `answer` holds 41, and its `test.sh` wants 42.
pub fn project(parent: &Path) -> PathBuf {
    let project = dunce::canonicalize(parent).unwrap().join("project");
    std::fs::create_dir(&project).unwrap();
    std::fs::write(project.join("answer"), "41\n").unwrap();
    std::fs::write(project.join("test.sh"), "grep -qx 42 answer || { echo wrong: $(cat answer); exit 3; }\n").unwrap();
    for line in
        ["init -q", "add -A", "-c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm first"]
    {
        assert!(Command::new("git").args(line.split(' ')).current_dir(&project).status().unwrap().success());
    }
    project
}

/// What `script` prints in `folder`. It must succeed.
pub fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
