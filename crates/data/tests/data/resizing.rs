use ndarray::{Array3, array};
use padcod_data::{Photo, Size, resize_map};

#[test]
fn enlarging_interpolates_between_pixel_centres() {
    let wide = resize_map(array![[-100.0, 100.0]].view(), Size { width: 4, height: 1 });
    assert_eq!(wide, array![[-100.0, -50.0, 50.0, 100.0]]);
}

#[test]
fn shrinking_averages_detail_that_sampling_would_miss() {
    let stripes = Array3::from_shape_fn((4, 64, 3), |(_, x, _)| if x % 4 == 0 { 200 } else { 0 });
    let small = Photo::try_from(stripes).unwrap().resized(Size::square(8));
    assert_eq!(small.dim(), (8, 8, 3));
    assert_eq!(small[[4, 4, 0]], 50);
}
