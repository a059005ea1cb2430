//! Entropy-constrained clustering of a histogram. Clusters are split where that removes the most error for
//! each added bit, so a rare colour or a large solid area, which are cheap to code, gets its own entry early.

use std::cmp::Reverse;
use std::ops::Range;

use fearless_simd::{Simd, f32x4, f32x16, f64x4, prelude::*};
use rayon::prelude::*;

use super::histogram::Bin;
use crate::simd::vectorized;

const MAX_COLOURS: usize = 256;
/// The bits that a palette entry takes, with its codes in the deflate blocks.
const ENTRY_COST: f64 = 200.0;
/// The weight of a code's length when bins are reassigned, relative to `error_per_bit`.
const RATE_WEIGHT: f64 = 0.5;
/// An image with this few bins keeps them all.
const MAX_EXACT_COLOURS: usize = 16;
/// A cluster with a sample this far from its mean is always split, so that even one pixel keeps its hue.
const MAX_DEVIATION: f32 = 40.0;
const LANES: usize = 16;
const MIN_BINS_PER_TASK: usize = 1024;
/// The squared distance of a pixel from the mean of its bin, for uniformly distributed samples.
const BIN_VARIANCE: f64 = 2.75;

pub struct Clustering {
    /// By descending frequency.
    pub palette: Vec<[u8; 3]>,
    /// With `palette_index` set.
    pub bins: Vec<Bin>,
    /// The estimated sum over every sample.
    pub squared_error: f64,
}

#[derive(Clone, Copy, Default)]
struct Moments {
    pixel_count: f64,
    transition_count: f64,
    sums: [f64; 3],
    squared_sums: [f64; 3],
}

impl Moments {
    #[inline(always)]
    fn add_bin(&mut self, bin: &Bin) {
        let weight = f64::from(bin.pixel_count);
        self.pixel_count += weight;
        self.transition_count += f64::from(bin.transition_count);
        for (channel, value) in bin.colour.map(f64::from).into_iter().enumerate() {
            self.sums[channel] += weight * value;
            self.squared_sums[channel] += weight * value * value;
        }
    }

    fn compute_mean(&self) -> [f64; 3] {
        self.sums.map(|sum| sum / self.pixel_count)
    }

    /// By channel, the sum of the squared distances from `centre`.
    fn compute_errors(&self, centre: [f64; 3]) -> [f64; 3] {
        [0, 1, 2].map(|channel| {
            let centre = centre[channel];
            self.squared_sums[channel] + centre * (centre * self.pixel_count - 2.0 * self.sums[channel])
        })
    }
}

struct Cluster {
    /// The positions of its bins.
    range: Range<usize>,
    moments: Moments,
    /// By channel, the lowest and highest values.
    bounds: [[f32; 2]; 3],
}

impl Cluster {
    /// `bins` are those from position `start`.
    fn new(bins: &[Bin], start: usize) -> Self {
        let range = start..start + bins.len();
        vectorized!(simd => {
            // The fourth lane counts the pixels.
            let mut sums = f64x4::splat(simd, 0.0);
            let mut squared_sums = sums;
            let mut transition_count = 0.0;
            let mut min = f32x4::splat(simd, f32::MAX);
            let mut max = f32x4::splat(simd, 0.0);
            for bin in bins {
                let [red, green, blue] = bin.colour;
                let colour = f32x4::load_array(simd, [red, green, blue, 1.0]);
                min = min.min(colour);
                max = max.max(colour);
                let (low, high) = colour.widen();
                let values = low.combine(high);
                let weighted = values * f64::from(bin.pixel_count);
                sums += weighted;
                squared_sums += weighted * values;
                transition_count += f64::from(bin.transition_count);
            }
            let [sums @ .., pixel_count] = sums.to_array();
            let [squared_sums @ .., _] = squared_sums.to_array();
            let moments = Moments { pixel_count, transition_count, sums, squared_sums };
            Self { range, moments, bounds: [0, 1, 2].map(|channel| [min[channel], max[channel]]) }
        })
    }

    fn compute_error(&self) -> f64 {
        self.moments.compute_errors(self.moments.compute_mean()).iter().sum()
    }

    /// Partitions its `bins`, midway to an outlier if there is one, or else at the mean of the channel that
    /// varies most. Returns `None` if there is only one bin.
    fn plan_split(&self, bins: &mut [Bin]) -> Option<Split> {
        if self.range.len() < 2 {
            return None;
        }
        let mean = self.moments.compute_mean();
        let errors = self.moments.compute_errors(mean);
        let mut channel = (0..3).max_by(|&left, &right| errors[left].total_cmp(&errors[right]))?;
        let mut threshold = mean[channel] as f32;
        let mut has_outlier = false;
        let mut max_deviation = MAX_DEVIATION;
        for (index, bounds) in self.bounds.into_iter().enumerate() {
            for bound in bounds {
                let deviation = (bound - mean[index] as f32).abs();
                if deviation > max_deviation {
                    max_deviation = deviation;
                    channel = index;
                    threshold = bound.midpoint(mean[index] as f32);
                    has_outlier = true;
                }
            }
        }

        let mut middle = 0;
        for index in 0..bins.len() {
            let is_below_threshold = bins[index].colour[channel] < threshold;
            bins.swap(index, middle);
            middle += usize::from(is_below_threshold);
        }
        let (low_bins, high_bins) = bins.split_at(middle.clamp(1, bins.len() - 1));
        let start = self.range.start;
        let halves = [Self::new(low_bins, start), Self::new(high_bins, start + low_bins.len())];
        let removed_error = self.compute_error() - halves[0].compute_error() - halves[1].compute_error();
        // This approximates the entropy of the choice between the halves.
        let added_bits =
            2.0 * (halves[0].moments.transition_count * halves[1].moments.transition_count).sqrt();
        let error_per_bit = if has_outlier { f64::MAX } else { removed_error / (added_bits + ENTRY_COST) };
        Some(Split { halves, error_per_bit })
    }
}

struct Split {
    halves: [Cluster; 2],
    /// The squared error that it removes for each bit that it adds.
    error_per_bit: f64,
}

/// Splits clusters while that removes more than `error_per_bit`. `bins` must not be empty.
pub fn cluster_bins(mut bins: Vec<Bin>, error_per_bit: f64) -> Clustering {
    let error_per_bit = if bins.len() <= MAX_EXACT_COLOURS { 0.0 } else { error_per_bit };
    let mut clusters = vec![Cluster::new(&bins, 0)];
    let mut splits = vec![clusters[0].plan_split(&mut bins)];
    while clusters.len() < MAX_COLOURS {
        let priorities = splits.iter().map(|split| split.as_ref().map_or(0.0, |split| split.error_per_bit));
        let best = priorities.enumerate().max_by(|left, right| left.1.total_cmp(&right.1));
        let Some((index, _)) = best.filter(|&(_, priority)| priority > error_per_bit) else { break };
        clusters.swap_remove(index);
        let Some(Split { halves, .. }) = splits.swap_remove(index) else { break };
        splits.extend(plan_splits(&halves, &mut bins));
        clusters.extend(halves);
    }

    // One iteration of Lloyd's algorithm. A second would gain under 0.1 dB.
    let candidates = create_candidates(&clusters, (RATE_WEIGHT * error_per_bit) as f32);
    bins.par_chunks_mut(MIN_BINS_PER_TASK)
        .for_each(|bins| vectorized!(simd => assign_bins(simd, bins, &candidates)));
    let mut moments = vec![Moments::default(); candidates.len()];
    bins.iter().for_each(|bin| moments[usize::from(bin.palette_index)].add_bin(bin));
    create_clustering(bins, &moments)
}

/// Plans the splits of two adjacent clusters.
fn plan_splits([low, high]: &[Cluster; 2], bins: &mut [Bin]) -> [Option<Split>; 2] {
    let (low_bins, high_bins) = bins[low.range.start..high.range.end].split_at_mut(low.range.len());
    if low_bins.len().min(high_bins.len()) < MIN_BINS_PER_TASK {
        return [low.plan_split(low_bins), high.plan_split(high_bins)];
    }
    rayon::join(|| low.plan_split(low_bins), || high.plan_split(high_bins)).into()
}

/// A palette entry that a bin may be assigned to.
struct Candidate {
    colour: [f32; 3],
    /// The length of its code, in units of squared error, plus a constant.
    rate_cost: f32,
}

fn create_candidates(clusters: &[Cluster], error_per_bit: f32) -> Vec<Candidate> {
    // A float's bits are a piecewise linear logarithm, which unlike `log2` is the same on every platform.
    let approximate_log2 = |value: f32| value.to_bits() as f32 / (1 << 23) as f32 - 127.0;
    let create_candidate = |Cluster { moments, .. }: &Cluster| Candidate {
        colour: moments.compute_mean().map(|mean| mean as f32),
        rate_cost: -error_per_bit * approximate_log2(moments.transition_count as f32 + 1.0),
    };
    clusters.iter().map(create_candidate).collect()
}

/// Assigns each bin to the candidate with the least sum of error and rate cost.
#[inline(always)]
fn assign_bins<S: Simd>(simd: S, bins: &mut [Bin], candidates: &[Candidate]) {
    for group in bins.chunks_mut(LANES) {
        let mut channels = [[0.0; LANES]; 3];
        let mut transition_shares = [0.0; LANES];
        for (lane, bin) in group.iter().enumerate() {
            (0..3).for_each(|channel| channels[channel][lane] = bin.colour[channel]);
            transition_shares[lane] = bin.transition_count / bin.pixel_count;
        }
        let transition_shares = f32x16::load_array_ref(simd, &transition_shares);
        let mut min_costs = f32x16::splat(simd, f32::MAX);
        let mut best_indices = f32x16::splat(simd, 0.0);
        for (index, candidate) in candidates.iter().enumerate() {
            let mut costs = transition_shares * candidate.rate_cost;
            for (lanes, centre) in channels.iter().zip(candidate.colour) {
                let distances = f32x16::load_array_ref(simd, lanes) - centre;
                costs += distances * distances;
            }
            best_indices = costs.simd_lt(min_costs).select(f32x16::splat(simd, index as f32), best_indices);
            min_costs = costs.min(min_costs);
        }
        for (bin, &index) in group.iter_mut().zip(best_indices.as_slice()) {
            bin.palette_index = index as u8;
        }
    }
}

/// Drops the empty clusters and sorts the others. The background becomes index 0, which is also the filter
/// type of each PNG scanline, so that its runs continue across scanlines.
fn create_clustering(mut bins: Vec<Bin>, moments: &[Moments]) -> Clustering {
    let mut order: Vec<_> = (0..moments.len()).filter(|&index| moments[index].pixel_count > 0.0).collect();
    order.sort_by_key(|&index| Reverse(moments[index].pixel_count as u64));
    let mut sorted_indices = [0; MAX_COLOURS];
    let mut palette = Vec::new();
    let mut squared_error = 0.0;
    for index in order {
        let colour = moments[index].compute_mean().map(|mean| (mean + 0.5) as u8);
        squared_error += moments[index].compute_errors(colour.map(f64::from)).iter().sum::<f64>();
        sorted_indices[index] = palette.len() as u8;
        palette.push(colour);
    }
    for bin in &mut bins {
        bin.palette_index = sorted_indices[usize::from(bin.palette_index)];
        // The pixels that repeat their neighbour's key mostly have the bin's dominant colour.
        squared_error += BIN_VARIANCE * f64::from(bin.transition_count);
    }
    Clustering { palette, bins, squared_error }
}
