//! The `padcod` binary, as a user runs it.

mod ablate;
#[cfg(feature = "bundled-model")]
mod bundled;
#[path = "../../../../tests/common/mod.rs"]
mod common;
#[cfg(unix)]
mod faults;
#[cfg(feature = "hub")]
mod hub;
mod multitask;
#[cfg(feature = "mpi")]
mod ranks;

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use common::Lab;
use serde_json::Value;

const TRAIN: &str = "train --data data --backbone vit.safetensors --size 32 --head-channels 8 --batch 2 --device cpu";

impl Lab {
    fn command(&self, line: &str) -> Command {
        self.launch(Command::new(env!("CARGO_BIN_EXE_padcod")), line)
    }

    fn launch(&self, mut command: Command, line: &str) -> Command {
        command
            .args(line.split(' '))
            .current_dir(self.path(""))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn json(&self, line: &str) -> Value {
        json_of(self.command(line))
    }

    #[track_caller]
    fn fails(&self, line: &str, code: i32, text: &str) {
        expect_failure(&self.command(line).output().unwrap(), code, text);
    }

    fn trained() -> Self {
        let lab = Self::new();
        lab.json(&format!("{TRAIN} --steps 2 --out run"));
        lab
    }

    /// Starts a run, and returns once its log holds `text`.
    fn start_until(&self, line: &str, run: &str, text: &str) -> Child {
        let mut child = self.command(&format!("{line} --out {run}")).spawn().unwrap();
        while !fs::read_to_string(self.path(run).join("log.jsonl"))
            .is_ok_and(|log| log.contains(text))
        {
            assert!(child.try_wait().unwrap().is_none(), "the run ended before {text}");
            std::thread::sleep(Duration::from_millis(1));
        }
        child
    }

    /// Starts a run, and kills it once its log holds `text`.
    fn kill_at(&self, line: &str, run: &str, text: &str) {
        let mut child = self.start_until(line, run, text);
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn same_model(&self, first: &str, second: &str) -> bool {
        let read = |run: &str, file: &str| fs::read(self.path(run).join(file)).unwrap();
        ["model.safetensors", "checkpoint.safetensors"]
            .iter()
            .all(|file| read(first, file) == read(second, file))
    }
}

fn json_of(mut command: Command) -> Value {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn each_run(study: &Value, key: &str) -> Vec<Value> {
    study["runs"].as_array().unwrap().iter().map(|run| run["result"][key].clone()).collect()
}

#[track_caller]
fn expect_failure(output: &Output, code: i32, text: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(code) && stderr.contains(text),
        "{}: {stderr}",
        output.status
    );
}

#[test]
fn a_model_scores_the_same_directly_and_through_its_written_masks() {
    let lab = Lab::trained();
    assert_eq!(
        lab.json("predict data/images --model run/model.safetensors --out masks --device cpu")["written"],
        12
    );
    let by_folder = lab.json("eval --pred masks --gt data/masks");
    let by_model = lab.json("eval --model run/model.safetensors --data data --device cpu");
    for key in ["s_measure", "e_mean", "weighted_f", "mae", "images"] {
        assert!(by_folder[key].is_number() && by_folder[key] == by_model[key], "{key}");
    }
}

#[test]
fn a_killed_run_resumes_to_the_same_bytes_with_any_number_of_threads() {
    let (lab, train) = (Lab::new(), format!("{TRAIN} --epochs 8 --validation 0.1"));
    lab.json(&format!("{train} --out whole"));
    for (run, text) in [("early", r#""start""#), ("late", r#""step":14,"#)] {
        lab.kill_at(&train, run, text);
        if run == "early" {
            // However far it got, this leaves what a kill ahead of the first checkpoint does.
            for file in ["model.safetensors", "checkpoint.safetensors"] {
                let _ = fs::remove_file(lab.path(run).join(file));
            }
        }
        let resumed =
            lab.json(&format!("train --data data --device cpu --out {run} --resume --threads 3"));
        assert_eq!(resumed["start_step"].as_u64().unwrap() >= 12, run == "late");
        assert!(lab.same_model("whole", run), "{run}");

        let log = fs::read_to_string(lab.path(run).join("log.jsonl")).unwrap();
        let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let steps: Vec<_> = events
            .filter(|event| event["event"] == "step")
            .map(|event| event["step"].clone())
            .collect();
        assert_eq!(steps, (1..=48).map(Value::from).collect::<Vec<_>>());
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_with_a_checkpoint_of_the_very_step() {
    let lab = Lab::new();
    let child = lab.start_until(&format!("{TRAIN} --epochs 10000 --json"), "run", r#""step":2,"#);
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    expect_failure(&output, 1, "--resume continues");
    let step = serde_json::from_slice::<Value>(&output.stdout).unwrap()["steps"].clone();
    let log = fs::read_to_string(lab.path("run/log.jsonl")).unwrap();
    assert_eq!(log.lines().last().unwrap(), format!(r#"{{"event":"checkpoint","step":{step}}}"#));
}

#[test]
fn flags_override_a_recipe_and_the_written_one_repeats_the_run() {
    let lab = Lab::new();
    fs::write(lab.path("mine.toml"), "[train]\nsteps = 50\nlr = 0.002\n").unwrap();
    assert_eq!(lab.json(&format!("{TRAIN} --recipe mine.toml --epochs 1 --out first"))["steps"], 6);
    assert!(fs::read_to_string(lab.path("first/config.toml")).unwrap().contains("lr = 0.002"));
    lab.json("train --data data --device cpu --recipe first/config.toml --out second");
    assert!(lab.same_model("first", "second"));
    assert!(lab.json(&format!("{TRAIN} --recipe paper --steps 1 --out paper"))["best"].is_null());
}

#[test]
fn bad_input_is_named_before_a_run_folder_is_made() {
    let lab = Lab::new();
    lab.fails("train --data nowhere --out run", 1, "nowhere");
    lab.fails("train --data data --out run --size 100", 1, "the nearest is 96");
    lab.fails("train --data data --out run --backbone deit-tny", 2, "`deit-tiny`");
    lab.fails("train --data data --out run --backbone gone.safetensors", 1, "gone.safetensors");
    lab.fails(
        "train --data data --out run --device cuda:99",
        1,
        if cfg!(feature = "cuda") { "GPU 99" } else { "without CUDA" },
    );
    lab.fails(&format!("{TRAIN} --out run --dtype f16"), 2, "bf16");

    fs::write(lab.path("data/images/extra.jpg"), "not a photo").unwrap();
    lab.fails(&format!("{TRAIN} --out run"), 1, "extra.jpg");
    fs::write(lab.path("data/masks/extra.png"), "not a mask").unwrap();
    lab.fails(&format!("{TRAIN} --out run"), 1, "extra.jpg");
    assert!(!lab.path("run").exists());
}

#[test]
fn one_bad_photo_fails_alone_and_a_rerun_does_only_what_is_missing() {
    let (lab, predict) = (
        Lab::trained(),
        "predict data/images --model run/model.safetensors --out data/images/found",
    );
    let photo =
        fs::read(&padcod::Dataset::open(lab.path("data")).unwrap().pairs()[0].photo).unwrap();
    lab.json(&format!("{TRAIN} --steps 1 --out other"));
    fs::create_dir(lab.path("data/images/deep")).unwrap();
    fs::write(lab.path("data/images/deep/cut.short.png"), &photo[..photo.len() / 2]).unwrap();
    lab.fails(predict, 1, "cut.short.png");

    fs::write(lab.path("data/images/deep/cut.short.png"), &photo).unwrap();
    let again = lab.json(predict);
    assert_eq!((&again["written"], &again["up_to_date"]), (&1.into(), &12.into()));
    assert!(lab.path("data/images/found/deep/cut.short.png").exists());
    assert_eq!(lab.json(&format!("{predict} --int8"))["written"], 13);
    assert_eq!(lab.json(&predict.replace("run/", "other/"))["written"], 13);

    // A mask that was painted over, in an editor that keeps text chunks, is the user's work.
    let [first, second] = ["synth_00000", "synth_00001"]
        .map(|stem| lab.path(&format!("data/images/found/{stem}.png")));
    let pixels_start = |png: &[u8]| png.windows(4).position(|chunk| chunk == b"IDAT").unwrap() - 4;
    let (header, pixels) = (fs::read(&first).unwrap(), fs::read(second).unwrap());
    let edited = [&header[..pixels_start(&header)], &pixels[pixels_start(&pixels)..]].concat();
    fs::write(&first, &edited).unwrap();
    lab.fails(predict, 1, "1 of 13 photos failed");
    assert_eq!(fs::read(first).unwrap(), edited);
}

#[test]
fn a_raw_file_beside_its_photo_is_named_as_unreadable_in_every_run() {
    let lab = Lab::trained();
    fs::write(lab.path("data/images/synth_00000.CR2"), "raw").unwrap();
    for _ in 0..2 {
        lab.fails("predict data/images --model run/model.safetensors --out masks", 1, "convert");
    }
}

#[test]
fn predicting_overwrites_neither_photos_nor_labels() {
    let (lab, predict) =
        (Lab::trained(), "predict data/images --model run/model.safetensors --out");
    let fingerprint = || padcod::Dataset::open(lab.path("data")).unwrap().fingerprint().unwrap();
    let before = fingerprint();
    lab.fails(&format!("{predict} data/masks/../images"), 1, "holds photos to predict");
    lab.fails(&format!("{predict} data/masks"), 1, "not as padcod wrote it");
    lab.fails(&format!("{predict} data/new/../masks"), 1, "not as padcod wrote it");
    assert_eq!(fingerprint(), before);
}

#[test]
fn the_small_commands_answer_in_json() {
    let lab = Lab::new();
    let names = lab.json("list");
    for (kind, name) in [("backbones", "deit-tiny"), ("heads", "upernet"), ("recipes", "paper")] {
        assert!(names[kind].as_array().unwrap().iter().any(|entry| entry["name"] == name));
    }
    assert_eq!(lab.json("data synth more --count 3 --size 32")["photos"], 3);
    assert_eq!(lab.json("doctor")["failed"], 0);
    let [infer, train] = ["infer", "train"].map(|mode| {
        lab.json(&format!("bench --mode {mode} --size 32 --head-channels 8 --steps 1"))
    });
    assert_eq!(train["params"]["adapter"], 2_438_192);
    assert!(train["flops"].as_u64() > infer["flops"].as_u64());
}

#[test]
fn a_finished_model_is_replaced_by_neither_a_restart_nor_a_table() {
    let lab = Lab::trained();
    let model = fs::read(lab.path("run/model.safetensors")).unwrap();
    fs::remove_file(lab.path("run/checkpoint.safetensors")).unwrap();
    lab.fails("train --data data --out run --resume", 1, "checkpoint is gone");
    lab.fails(
        "eval --pred data/masks --gt data/masks --per-image run/model.safetensors",
        1,
        "model.safetensors",
    );
    assert!(fs::read(lab.path("run/model.safetensors")).unwrap() == model);
}

#[test]
fn a_diverged_run_fails_and_can_start_again_at_a_lower_rate() {
    let lab = Lab::new();
    lab.fails(
        &format!("{TRAIN} --out run --steps 2 --validation 0 --lr 1e9"),
        1,
        "lower learning rate",
    );
    assert_eq!(lab.json("train --data data --device cpu --out run --resume --lr 1e-3")["steps"], 2);
}

#[test]
fn a_run_starts_from_a_model_with_its_settings_and_resumes() {
    let lab = Lab::new();
    lab.json(&format!("{TRAIN} --steps 2 --head fcn --injectors false --out run"));
    lab.json("train --data data --init run/model.safetensors --steps 1 --lr 1e-9 --out next --device cpu");
    let model_table = |run: &str| {
        let config = lab.text(&format!("{run}/config.toml"));
        config[config.find("backbone =").unwrap()..config.find("[train]").unwrap()].to_owned()
    };
    assert_eq!(model_table("run"), model_table("next"));

    fs::write(lab.path("grid.toml"), "[grid]\nsize = [32, 64]").unwrap();
    let plan = lab.json("ablate grid.toml --data data --test data --init run/model.safetensors --out study --dry-run");
    assert_eq!(each_run(&plan, "folder").len(), 2);

    fs::rename(lab.path("run"), lab.path("moved")).unwrap();
    assert_eq!(lab.json("train --data data --out next --resume")["start_step"], 1);
    lab.fails(
        "train --data data --out next --resume --init moved/model.safetensors",
        1,
        "it had `init =",
    );
}

#[test]
fn a_model_started_from_a_fully_tuned_one_outlives_it() {
    let lab = Lab::new();
    lab.json(&format!("{TRAIN} --steps 1 --tuning full --out run"));
    lab.json("train --data data --init run/model.safetensors --steps 1 --out next --device cpu");
    let scores =
        || lab.json("eval --model next/model.safetensors --data data --device cpu")["mae"].clone();
    let before = scores();
    fs::remove_dir_all(lab.path("run")).unwrap();
    assert_eq!(scores(), before);
    assert_eq!(lab.json("train --data data --out next --resume")["start_step"], 1);
}

#[test]
fn a_killed_prediction_goes_on_to_the_same_files_and_leaves_no_others() {
    let lab = Lab::trained();
    lab.json("data synth many --count 150 --size 96");
    let predict =
        "predict many/images --model run/model.safetensors --device cpu --cutout --csv --out";
    let files = |folder: &str| {
        let entries =
            ["", "/cutout"].map(|inner| fs::read_dir(lab.path(&format!("{folder}{inner}"))));
        let files = entries
            .into_iter()
            .flatten()
            .flatten()
            .flatten()
            .filter(|entry| entry.path().is_file());
        files.map(|entry| (entry.file_name(), fs::read(entry.path()).ok())).collect::<BTreeSet<_>>()
    };
    let mut child = lab.command(&format!("{predict} parts")).spawn().unwrap();
    while !lab.path("parts/cutout/synth_00005.png").exists() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    // What the kill leaves if it comes within a write.
    fs::write(lab.path("parts/cutout/.padcod-partial-abc"), "half").unwrap();

    assert!(lab.json(&format!("{predict} parts"))["up_to_date"].as_u64() > Some(0));
    lab.json(&format!("{predict} whole"));
    assert!(files("parts") == files("whole") && files("whole").len() == 302);
}

#[test]
fn an_export_takes_its_format_from_its_name_and_replaces_no_model() {
    let (lab, export) = (Lab::trained(), "export --model run/model.safetensors --out");
    assert_eq!(lab.json(&format!("{export} model.onnx"))["size"], 32);
    lab.json(&format!("{export} small.safetensors"));
    assert_eq!(lab.json("eval --model small.safetensors --data data --flip")["images"], 12);
    lab.fails(&format!("{export} run/model.safetensors"), 1, "already exists");
    lab.fails(&format!("{export} model.pt"), 1, "must end in");
    lab.fails("eval --pred data/masks --gt data/masks --flip", 2, "cannot be used with");
}

#[test]
fn a_run_has_a_page_and_an_event_file() {
    let lab = Lab::trained();
    let page = lab.text("run/report.html");
    assert!(page.contains("Step 2 of 2") && page.contains("Held-out photos"));
    assert_eq!(page.matches("image/svg+xml").count(), 3);
    let events = fs::read_dir(lab.path("run/tensorboard")).unwrap().next().unwrap().unwrap();
    let events = String::from_utf8_lossy(&fs::read(events.path()).unwrap()).into_owned();
    let counts = ["train/loss", "validation/s_measure"].map(|tag| events.matches(tag).count());
    assert_eq!(counts, [2, 1]);
}

#[test]
fn a_report_has_the_scores_of_eval_under_either_protocol() {
    let lab = Lab::trained();
    lab.json("predict data/images --model run/model.safetensors --out found");
    let [soft, binarised] = ["", " --binarise 0.4"].map(|flag| {
        let alone = lab.json(&format!("eval --pred found --gt data --by size{flag}"));
        let report =
            lab.json(&format!("report --pred ours=found data/masks --gt data --out out{flag}"));
        let [ours, truth] = [0, 1].map(|at| &report["results"][at]);
        assert_eq!((&ours["method"], &truth["mae"]), (&"ours".into(), &0.0.into()));
        assert_eq!((&ours["f_max"], &ours["protocol"]), (&alone["f_max"], &alone["protocol"]));
        assert!(alone["interval"]["low"]["mae"].as_f64() < alone["mae"].as_f64());
        alone
    });
    assert!(soft["mae"] != binarised["mae"] && soft["protocol"] != binarised["protocol"]);
    assert!(lab.text("out/table.tex").contains("binarised above 0.4"));
}

#[test]
fn a_check_names_what_is_wrong_and_the_flag_that_helps() {
    let lab = Lab::new();
    assert_eq!(lab.json("data check data")["sets"][0]["pairs"], 12);
    let classes = padcod::image::GrayImage::from_fn(8, 8, |x, _| [x as u8 % 3].into());
    classes.save(lab.path("data/masks/synth_00003.png")).unwrap();
    let output = lab.command("data check data").output().unwrap();
    expect_failure(&output, 1, "1 of 1 sets cannot be used");
    assert!(String::from_utf8_lossy(&output.stdout).contains("--object"));
    assert_eq!(lab.json("data check data --object 2")["sets"][0]["mask_forms"]["classes"], 1);
}

#[test]
fn two_folders_of_any_name_are_a_set() {
    let lab = Lab::trained();
    let score = |set: &str| {
        lab.json(&format!("eval --model run/model.safetensors --device cpu {set}"))["mae"].clone()
    };
    let usual = score("--data data");
    fs::rename(lab.path("data/images"), lab.path("field")).unwrap();
    fs::rename(lab.path("data/masks"), lab.path("drawn")).unwrap();
    assert_eq!(score("--images field --masks drawn"), usual);
}

#[test]
fn shards_of_a_prediction_share_out_the_photos() {
    let lab = Lab::trained();
    let line = "predict data/images --model run/model.safetensors --out masks --device cpu";
    let written = ["1/5", "2/5", "3/5", "4/5", "5/5"]
        .map(|shard| lab.json(&format!("{line} --shard {shard}"))["written"].clone());
    assert_eq!(written, [3, 3, 2, 2, 2]);
    lab.fails(&format!("{line} --shard 1/2 --csv"), 1, "once the shards are done");
    assert_eq!(lab.json(&format!("{line} --csv"))["up_to_date"], 12);
}

#[cfg(not(feature = "mpi"))]
#[test]
fn ranks_of_a_build_without_mpi_do_not_each_train_alone() {
    let output =
        Lab::new().command(&format!("{TRAIN} --out run")).env("OMPI_COMM_WORLD_SIZE", "2").output();
    expect_failure(&output.unwrap(), 1, "--features mpi");
}
