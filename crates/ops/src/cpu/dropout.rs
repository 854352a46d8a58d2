use super::OnCpu;
use crate::op::dropout::{KeepMask, mix};
use crate::{Engine, Result};

impl OnCpu for KeepMask<'_> {
    fn on_cpu(mut self, _: &Engine) -> Result<()> {
        let width = self.out.width();
        for (mask, &key) in
            self.out.floats_mut().chunks_exact_mut(width).zip(self.keys.span::<u32>())
        {
            for (index, keep) in (0..).zip(mask) {
                let uniform = (mix(mix(key, self.draw), index) >> 8) as f32 / (1 << 24) as f32;
                *keep = if uniform < self.rate { 0.0 } else { 1.0 / (1.0 - self.rate) };
            }
        }
        Ok(())
    }
}
