//! Writes that fail, and folders that hold something already.

use std::fs;
use std::process::Command;

use crate::common::Lab;
use crate::{TRAIN, expect_failure};

impl Lab {
    /// Runs a command whose writes fail once a file has 100 blocks, as they would on a full disk.
    fn fails_to_write(&self, line: &str) {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            r#"trap '' XFSZ; ulimit -f 100; exec "$0" "$@""#,
            env!("CARGO_BIN_EXE_padcod"),
        ]);
        expect_failure(&self.launch(shell, line).output().unwrap(), 1, "cannot write");
    }

    fn partial_files(&self, folder: &str) -> usize {
        let entries = fs::read_dir(self.path(folder)).unwrap().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().contains("partial")).count()
    }
}

#[test]
fn a_write_that_fails_leaves_the_checkpoint_and_the_run_resumes_to_the_same_bytes() {
    let (lab, train) = (Lab::new(), format!("{TRAIN} --epochs 8 --validation 0"));
    lab.json(&format!("{train} --out whole"));
    lab.kill_at(&train, "run", r#""checkpoint""#);
    fs::write(lab.path("run/.padcod-partial-abc"), "what a kill within a save leaves").unwrap();

    let checkpoint = || fs::read(lab.path("run/checkpoint.safetensors")).unwrap();
    let before = checkpoint();
    lab.fails_to_write(&format!("{train} --out run --resume"));
    assert!(checkpoint() == before);
    assert_eq!(lab.partial_files("run"), 0);
    lab.json(&format!("{train} --out run --resume"));
    assert!(lab.same_model("whole", "run"));
}

#[test]
fn an_export_that_fails_leaves_no_file() {
    let lab = Lab::trained();
    for file in ["out/model.onnx", "out/model.safetensors"] {
        lab.fails_to_write(&format!("export --model run/model.safetensors --out {file}"));
        assert!(!lab.path(file).exists());
    }
    assert_eq!(lab.partial_files("out"), 0);
}

#[test]
fn scores_are_printed_even_if_their_table_cannot_be_written() {
    let line = "eval --pred data/masks --gt data/masks --per-image vit.safetensors/scores.csv";
    let output = Lab::new().command(line).output().unwrap();
    expect_failure(&output, 1, "cannot write");
    assert!(String::from_utf8_lossy(&output.stdout).contains("12 images"));
}

#[test]
fn a_recipe_in_the_run_folder_is_not_taken_for_a_run_and_a_fresh_volume_is_free() {
    let (lab, recipe) = (Lab::new(), "# mine\n[train]\nsteps = 1\n");
    fs::create_dir_all(lab.path("volume/lost+found")).unwrap();
    fs::create_dir(lab.path("mine")).unwrap();
    fs::write(lab.path("mine/config.toml"), recipe).unwrap();
    lab.fails(&format!("{TRAIN} --out mine --resume"), 1, "holds no run");
    assert_eq!(lab.text("mine/config.toml"), recipe);
    lab.json(&format!("{TRAIN} --recipe mine/config.toml --out volume"));
}

#[test]
fn a_run_in_f32_resumes_in_f32() {
    let (lab, train) = (Lab::new(), format!("{TRAIN} --epochs 8 --dtype f32"));
    lab.json(&format!("{train} --out whole"));
    lab.kill_at(&train, "run", r#""checkpoint""#);
    lab.json("train --data data --device cpu --out run --resume");
    assert!(lab.same_model("whole", "run"));
}
