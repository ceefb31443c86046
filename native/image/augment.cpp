#include "image/augment.h"

#include <cmath>

namespace feedline {
namespace {

constexpr double kDegree = 3.14159265358979323846 / 180;

// Angles are in radians. The picture is sheared, scaled and turned clockwise about `centre`, and then moved.
struct Motion {
  Point centre;
  double angle = 0, scale = 1;
  Point shear{}, shift{};
};

Warp warp_of(const Motion& motion, Interpolation interpolation, const Fill& fill) {
  const double slant = std::tan(motion.shear.x), turned = motion.angle - motion.shear.y;
  const double xx = std::cos(turned) / std::cos(motion.shear.y), yx = std::sin(turned) / std::cos(motion.shear.y);
  const double xy = -xx * slant - std::sin(motion.angle), yy = std::cos(motion.angle) - yx * slant;
  // The determinant of those four is one, which makes the inverse simple.
  const double a = yy / motion.scale, b = -xy / motion.scale, d = -yx / motion.scale, e = xx / motion.scale;
  const double x = motion.centre.x + motion.shift.x, y = motion.centre.y + motion.shift.y;
  return {{a, b, motion.centre.x - a * x - b * y, d, e, motion.centre.y - d * x - e * y}, interpolation, fill};
}

// The strongest that each operation of a policy can be.
struct Policy {
  double shear;
  Point shift;
  double degrees, enhancement;
  int bits_dropped;
};

// `strength` is from 0 to 1.
template <typename Augment>
void add_operation(const Policy& most, double strength, const Augment& step, Size size, Random& random,
                   Effects& effects) {
  const double amount = random.below(2) ? strength : -strength, factor = 1 + amount * most.enhancement;
  const double slant = std::atan(amount * most.shear);
  const auto whole = [&](double pixels) { return std::trunc(static_cast<float>(amount * pixels)); };
  const auto moved = [&](const Motion& motion) { return warp_of(motion, step.interpolation, step.fill); };
  const auto add = [&](auto effect) { effects.push_back(effect); };
  switch (random.below(14)) {
    case 1:
      return add(moved({{}, 0, 1, {slant, 0}}));
    case 2:
      return add(moved({{}, 0, 1, {0, slant}}));
    case 3:
      return add(moved({{}, 0, 1, {}, {whole(most.shift.x), 0}}));
    case 4:
      return add(moved({{}, 0, 1, {}, {0, whole(most.shift.y)}}));
    case 5:
      return add(moved({{size.width / 2.0, size.height / 2.0}, amount * most.degrees * kDegree}));
    case 6:
      return add(Recolor{Recolor::kBrightness, factor});
    case 7:
      return add(Recolor{Recolor::kSaturation, factor});
    case 8:
      return add(Recolor{Recolor::kContrast, factor});
    case 9:
      return add(Recolor{Recolor::kSharpness, factor});
    case 10:
      return add(Recolor{Recolor::kPosterize, std::rint(8 - strength * most.bits_dropped)});
    case 11:
      return add(Recolor{Recolor::kSolarize, 255 * (1 - strength)});
    case 12:
      return add(Recolor{Recolor::kAutoContrast});
    case 13:
      return add(Recolor{Recolor::kEqualize});
  }
}

}  // namespace

Effects draw_effects(const ColorJitter& step, Size, Random& random) {
  Effects effects;
  const auto add = [&](Recolor::Kind kind, Range range, double no_change) {
    if (range.low == no_change && range.high == no_change) return;
    const Recolor effect{kind, range.draw(random)};
    effects.insert(effects.begin() + random.below(effects.size() + 1), effect);
  };
  add(Recolor::kBrightness, step.brightness, 1);
  add(Recolor::kContrast, step.contrast, 1);
  add(Recolor::kSaturation, step.saturation, 1);
  add(Recolor::kHue, step.hue, 0);
  return effects;
}

Effects draw_effects(const RandomAffine& step, Size size, Random& random) {
  const auto shift = [&](double most) { return std::rint(random.uniform(-most, most)); };
  const Motion motion{step.center.value_or(Point{size.width / 2.0, size.height / 2.0}),
                      step.degrees.draw(random) * kDegree,
                      step.scale.draw(random),
                      {step.shear_x.draw(random) * kDegree, step.shear_y.draw(random) * kDegree},
                      {shift(step.translate.x * size.width), shift(step.translate.y * size.height)}};
  return {warp_of(motion, step.interpolation, step.fill)};
}

Effects draw_effects(const TrivialAugment& step, Size size, Random& random) {
  Effects effects;
  const double strength = random.below(step.levels) / (step.levels - 1.0);
  add_operation({0.99, {32, 32}, 135, 0.99, 6}, strength, step, size, random, effects);
  return effects;
}

Effects draw_effects(const RandAugment& step, Size size, Random& random) {
  Effects effects;
  const Policy policy{0.3, {150.0 / 331 * size.width, 150.0 / 331 * size.height}, 30, 0.9, 4};
  for (int done = 0; done < step.operations; ++done) {
    add_operation(policy, step.magnitude / (step.levels - 1.0), step, size, random, effects);
  }
  return effects;
}

}  // namespace feedline
