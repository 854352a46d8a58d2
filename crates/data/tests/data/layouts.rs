use std::fs;

use padcod_data::{Dataset, Split, TestSet};

use crate::{assert_fails_with, folder_with, stems};

#[test]
fn every_layout_opens() {
    for [photo, mask, other] in [
        ["images/a.jpg", "masks/a.png", "notes/a.png"],
        ["IMAGES/a.JPG", "Masks/A_Mask.PNG", "Thumbs.db"],
        ["Imgs/a.jpg", "GT/a_gt.png", "Edge/a.png"],
        [
            "TestDataset/NC4K/Image/a.jpg",
            "TestDataset/NC4K/gt/a.png",
            "TestDataset/NC4K/Edge/a.png",
        ],
        ["DUTS-TR-Image/a.jpg", "DUTS-TR-Mask/a.png", "__MACOSX/DUTS-TR-Mask/a.png"],
        ["images/a.jpg", "ground_truth_mask/a.png", "images/._a.jpg"],
        ["DUT-OMRON-image/a.jpg", "pixelwiseGT-new-PNG/a.png", "readme.txt"],
        [
            "DUT-OMRON-image/DUT-OMRON-image/a.jpg",
            "DUT-OMRON-gt-pixelwise/pixelwiseGT-new-PNG/a.png",
            "DUT-OMRON-image/.DS_Store",
        ],
        ["a.jpg", "a.png", "._a.png"],
        ["a.png", "a_mask.png", "Thumbs.db"],
    ] {
        let folder = folder_with(&[photo, mask, other]);
        let set = Dataset::open(&folder).unwrap();
        assert_eq!(stems(&set), ["a"]);
        assert_eq!(set.pairs()[0].photo, folder.path().join(photo));
        assert_eq!(set.pairs()[0].mask.path, folder.path().join(mask));
    }
}

#[test]
fn a_split_is_taken_by_its_name_and_never_guessed() {
    let layouts: [&[&str]; 4] = [
        &[
            "TrainDataset/Imgs/a.jpg",
            "TrainDataset/GT/a.png",
            "TestDataset/X/Imgs/b.jpg",
            "TestDataset/X/GT/b.png",
        ],
        &["Images/Train/a.jpg", "Images/Test/b.jpg", "GT/a.png", "GT/b.png", "Overlaid_Mask/a.jpg"],
        &["images/train/a.jpg", "images/test/b.jpg", "masks/train/a.png", "masks/test/b.png"],
        &[
            "DUTS-TR/DUTS-TR-Image/a.jpg",
            "DUTS-TR/DUTS-TR-Mask/a.png",
            "DUTS-TE/DUTS-TE-Image/b.jpg",
            "DUTS-TE/DUTS-TE-Mask/b.png",
        ],
    ];
    for files in layouts {
        let folder = folder_with(files);
        for (split, stem) in [(Split::Train, "a"), (Split::Test, "b")] {
            let set = Dataset::open_split(&folder, split).unwrap();
            assert_eq!(stems(&set), [stem], "{files:?}");
            assert!(set.remarks()[0].starts_with("using "));
        }
        assert_fails_with(Dataset::open(&folder), &["pick one"]);
    }
    let several =
        folder_with(&["CAMO/Imgs/a.jpg", "CAMO/GT/a.png", "NC4K/Imgs/b.jpg", "NC4K/GT/b.png"]);
    assert_fails_with(Dataset::open_split(&several, Split::Test), &["pick one", "CAMO", "NC4K"]);
}

#[test]
fn camos_flat_masks_serve_the_split_that_is_asked_for() {
    let folder = folder_with(&[
        "Images/Train/a.jpg",
        "Images/Test/b.jpg",
        "GT/a.png",
        "GT/b.png",
        "maps/b.png",
    ]);
    assert_eq!(stems(&Dataset::open(folder.path().join("Images/Train")).unwrap()), ["a"]);
    for path in ["", "GT", "Images/Test"] {
        let files =
            TestSet::open(folder.path().join(path)).unwrap().pair(folder.path().join("maps"));
        assert_eq!(files.unwrap().iter().map(|file| &file.stem).collect::<Vec<_>>(), ["b"]);
    }
}

#[test]
fn cod10k_is_its_camouflaged_photos_whatever_the_other_masks_show() {
    let names = ["COD10K-CAM-1-Aquatic-3-Crab-32", "COD10K-NonCAM-3-Flying-978"];
    let folders = ["Image", "GT_Object", "GT_Edge", "GT_Instance"];
    let files = folders.map(|folder| names.map(|name| format!("Test/{folder}/{name}.png")));
    let folder = folder_with(&files.as_flattened().iter().map(String::as_str).collect::<Vec<_>>());
    let set = Dataset::open(&folder).unwrap();
    assert_eq!(stems(&set), [names[0]]);
    assert!(set.pairs()[0].mask.path.starts_with(folder.path().join("Test/GT_Object")));
    assert!(
        set.remarks()
            .contains(&"COD10K has 1 photos here, and 2026 in its official test set".into())
    );

    let masks = TestSet::open(folder.path().join("Test/GT_Object")).unwrap();
    assert_eq!(masks.pair(folder.path().join("Test/GT_Edge")).unwrap().len(), 1);
    assert_eq!(masks.name(), "COD10K");
}

#[test]
fn a_known_set_is_remarked_on_only_if_its_count_is_not_the_official_one() {
    let files: Vec<_> = (0..76)
        .flat_map(|at| ["Imgs", "GT"].map(|kind| format!("CHAMELEON/{kind}/{at}.png")))
        .collect();
    let folder = folder_with(&files.iter().map(String::as_str).collect::<Vec<_>>());
    let remarks = || Dataset::open(folder.path().join("CHAMELEON")).unwrap().remarks().to_vec();
    assert!(remarks().is_empty());
    files[..2].iter().for_each(|file| fs::remove_file(folder.path().join(file)).unwrap());
    assert_eq!(remarks(), ["CHAMELEON has 75 photos here, and 76 in its official test set"]);
}

#[test]
fn joined_sets_keep_their_own_counts() {
    let [first, second] =
        ["camourflage_00001", "COD10K-CAM-2-Terrestrial-23-Cat-1506"].map(|name| {
            folder_with(&[&format!("train/Imgs/{name}.jpg"), &format!("train/GT/{name}.png")])
        });
    let joined = Dataset::join([&first, &second].map(|folder| Dataset::open(folder).unwrap()));
    let counts: Vec<_> = joined.published().iter().map(|set| (set.name, set.official)).collect();
    assert_eq!((joined.len(), counts), (2, vec![("CAMO", 1000), ("COD10K", 3040)]));
}

#[test]
fn each_published_set_is_held_to_its_official_count() {
    let sets = [
        ("CHAMELEON", 76),
        ("NC4K/test", 4121),
        ("DUTS-TR", 10_553),
        ("DUTS-TE", 5019),
        ("ECSSD", 1000),
        ("PASCAL-S", 850),
        ("HKU-IS", 4447),
        ("DUT-OMRON", 5168),
    ];
    for (name, official) in sets {
        let folder = folder_with(&[&format!("{name}/Imgs/a.jpg"), &format!("{name}/GT/a.png")]);
        for path in [name, &format!("{name}/GT")] {
            assert_eq!(
                TestSet::open(folder.path().join(path)).unwrap().published()[0].official,
                official,
                "{path}"
            );
        }
    }
}

#[test]
fn splits_stay_apart_beside_a_folder_of_another_name_and_inside_a_set() {
    let layouts: [&[&str]; 2] = [
        &[
            "images/train/a.jpg",
            "images/test/b.jpg",
            "images/spare/c.jpg",
            "masks/a.png",
            "masks/b.png",
            "masks/c.png",
        ],
        &["images/a.jpg", "masks/a.png", "test/images/b.jpg", "test/masks/b.png"],
    ];
    for files in layouts {
        let folder = folder_with(files);
        let open = |split| Dataset::open_split(&folder, split).unwrap();
        assert_eq!([stems(&open(Split::Train)), stems(&open(Split::Test))], [["a"], ["b"]]);
        assert!(!open(Split::Test).remarks().concat().contains("have no photo"));
    }
}

#[test]
fn the_grey_votes_of_pascal_s_are_kept_and_a_class_with_a_white_border_is_not_guessed() {
    let folder = folder_with(&["PASCAL-S/a.jpg", "own/a.jpg"]);
    let open = |set: &str, levels: [u8; 3]| {
        let mask = image::GrayImage::from_fn(48, 36, |x, _| image::Luma([levels[x as usize / 16]]));
        mask.save(folder.path().join(set).join("a.png")).unwrap();
        Dataset::open(folder.path().join(set)).unwrap().pairs()[0].mask.open()
    };
    assert_eq!(open("PASCAL-S", [0, 85, 170]).unwrap().pixels()[[0, 20]], 85);
    assert_fails_with(open("own", [0, 85, 170]), &["85", "170"]);
    assert_fails_with(open("own", [0, 20, 255]), &["20", "255"]);
}

#[test]
fn a_whole_split_that_is_put_to_the_others_use_is_named() {
    let files: Vec<_> = (0..76)
        .flat_map(|at| ["jpg", "png"].map(|kind| format!("CHAMELEON/{at}.{kind}")))
        .collect();
    let folder = folder_with(&files.iter().map(String::as_str).collect::<Vec<_>>());
    let set = Dataset::open(folder.path().join("CHAMELEON")).unwrap();
    assert!(
        set.published()[0].misuse_as(Split::Train).unwrap().contains("CHAMELEON's test photos")
    );
    assert_eq!(set.published()[0].misuse_as(Split::Test), None);
}
