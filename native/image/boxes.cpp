#include "image/boxes.h"

#include <algorithm>

namespace feedline {
namespace {

void look_through(const Axis& axis, double& low, double& high) {
  const auto moved = [&](double edge) {
    const double place = axis.step > 0 ? edge - axis.origin : axis.origin + 1 - edge;
    return std::clamp<double>(place, axis.filled.begin, axis.filled.end);
  };
  const double first = moved(low), second = moved(high);
  low = std::min(first, second);
  high = std::max(first, second);
}

void move(const Pass& pass, double* box) {
  look_through(pass.before.x, box[0], box[2]);
  look_through(pass.before.y, box[1], box[3]);
  if (!pass.after) return;
  for (const int x : {0, 2}) {
    box[x] = box[x] * pass.scaled.width / pass.before.x.size;
    box[x + 1] = box[x + 1] * pass.scaled.height / pass.before.y.size;
  }
  look_through(pass.after->x, box[0], box[2]);
  look_through(pass.after->y, box[1], box[3]);
}

// The pass that follows a warp clips the box.
void move(const Warp& warp, double* box) {
  const auto [a, b, c, d, e, f] = warp.matrix;
  const double determinant = a * e - b * d;
  double xs[4], ys[4];
  for (int corner = 0; corner < 4; ++corner) {
    const double x = box[corner % 2 * 2] - c, y = box[1 + corner / 2 * 2] - f;
    xs[corner] = (e * x - b * y) / determinant;
    ys[corner] = (a * y - d * x) / determinant;
  }
  box[0] = *std::min_element(xs, xs + 4);
  box[1] = *std::min_element(ys, ys + 4);
  box[2] = *std::max_element(xs, xs + 4);
  box[3] = *std::max_element(ys, ys + 4);
}

void move(const Extension& extension, double* box) {
  for (int i = 0; i < 4; ++i) box[i] += i % 2 ? extension.pad.top : extension.pad.left;
}

void move_boxes(const std::vector<Operation>& operations, double* boxes, size_t count) {
  for (double* box = boxes; box < boxes + 4 * count; box += 4) {
    for (const Operation& operation : operations) {
      if (const auto* pass = std::get_if<Pass>(&operation)) move(*pass, box);
      if (box[0] >= box[2] || box[1] >= box[3]) break;
      if (const auto* warp = std::get_if<Warp>(&operation)) move(*warp, box);
      if (const auto* extension = std::get_if<Extension>(&operation)) move(*extension, box);
    }
  }
}

// Tells whether it is still in the picture.
bool look_through(const Axis& axis, double& place) {
  place = axis.step > 0 ? place - axis.origin : axis.origin + 1 - place;
  return axis.filled.begin <= place && place <= axis.filled.end && axis.filled.size();
}

bool move_point(const std::vector<Operation>& operations, double& x, double& y) {
  for (const Operation& operation : operations) {
    double box[] = {x, y, x, y};
    if (const auto* warp = std::get_if<Warp>(&operation)) move(*warp, box);
    if (const auto* extension = std::get_if<Extension>(&operation)) move(*extension, box);
    x = box[0], y = box[1];
    const auto* pass = std::get_if<Pass>(&operation);
    if (pass && !(look_through(pass->before.x, x) && look_through(pass->before.y, y))) return false;
    if (!pass || !pass->after) continue;
    x = x * pass->scaled.width / pass->before.x.size;
    y = y * pass->scaled.height / pass->before.y.size;
    if (!(look_through(pass->after->x, x) && look_through(pass->after->y, y))) return false;
  }
  return true;
}

bool has_centre_in(const Region& crop, const double* box) {
  const double x = (box[0] + box[2]) / 2, y = (box[1] + box[3]) / 2;
  return box[0] < box[2] && box[1] < box[3] && crop.x.begin < x && x < crop.x.end && crop.y.begin < y && y < crop.y.end;
}

double overlap(const Region& crop, const double* box) {
  const double shared = (std::min<double>(box[2], crop.x.end) - std::max<double>(box[0], crop.x.begin)) *
                        (std::min<double>(box[3], crop.y.end) - std::max<double>(box[1], crop.y.begin));
  return shared / ((box[2] - box[0]) * (box[3] - box[1]) + crop.x.size() * crop.y.size() - shared);
}

// The key of a crop that holds the centre of a box, and overlaps one such box by enough.
uint64_t choose_crop(const RandomIouCrop& step, Size whole, const std::vector<double>& boxes, Random random) {
  constexpr int kMostRounds = 200;  // there may be no such crop
  for (int round = 0; round < kMostRounds; ++round) {
    const double least = step.overlaps[random.below(step.overlaps.size())];
    if (least >= 1) break;
    for (int trial = 0; trial < step.trials; ++trial) {
      const uint64_t key = random.bits() | 1;
      const Region crop = step.attempt(whole, key);
      if (crop.x.size() < step.ratio.low * crop.y.size() || crop.x.size() > step.ratio.high * crop.y.size()) continue;
      for (size_t at = 0; at < boxes.size(); at += 4) {
        if (has_centre_in(crop, &boxes[at]) && overlap(crop, &boxes[at]) >= least) return key;
      }
    }
  }
  return 0;
}

}  // namespace

Plan move_annotations(const std::vector<Step>& steps, uint64_t* keys, Size size, const Annotations& those) {
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto* step = std::get_if<RandomIouCrop>(&steps[i]);
    if (!step) continue;
    const std::vector<Step> earlier(steps.begin(), steps.begin() + i);
    const Plan before = plan_of(size, 1, earlier, keys, true);
    std::vector<double> boxes(those.boxes, those.boxes + 4 * those.box_count);
    move_boxes(before.operations, boxes.data(), those.box_count);
    if (!(keys[i] = choose_crop(*step, before.size(), boxes, Random(keys[i])))) continue;
    for (size_t at = 0; at < boxes.size(); at += 4) {
      if (!has_centre_in(step->attempt(before.size(), keys[i]), &boxes[at])) std::fill_n(those.boxes + at, 4, 0.0);
    }
  }
  Plan plan = plan_of(size, 1, steps, keys, true);
  move_boxes(plan.operations, those.boxes, those.box_count);
  for (double* point = those.points; point < those.points + 3 * those.point_count; point += 3) {
    if (!point[2] || !move_point(plan.operations, point[0], point[1])) std::fill_n(point, 3, 0.0);
  }
  return plan;
}

}  // namespace feedline
