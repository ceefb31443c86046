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

Policy usual_policy(Size size) { return {0.3, {150.0 / 331 * size.width, 150.0 / 331 * size.height}, 30, 0.9, 4}; }

// An augmentation takes the one of these that concerns it.
struct Amounts {
  double shear;
  Point shift;
  double degrees, factor, bits, threshold, addend = 0;
};

template <typename Augment>
void add_augmentation(Augmentation which, const Amounts& by, const Augment& step, Size size, Effects& effects) {
  const auto move = [&](const Motion& motion) { effects.push_back(warp_of(motion, step.interpolation, step.fill)); };
  const auto change = [&](Recolor::Kind kind, double amount = 0) { effects.push_back(Recolor{kind, amount}); };
  switch (which) {
    case Augmentation::kIdentity:
      return;
    case Augmentation::kShearX:
      return move({{}, 0, 1, {std::atan(by.shear), 0}});
    case Augmentation::kShearY:
      return move({{}, 0, 1, {0, std::atan(by.shear)}});
    case Augmentation::kTranslateX:
      return move({{}, 0, 1, {}, {by.shift.x, 0}});
    case Augmentation::kTranslateY:
      return move({{}, 0, 1, {}, {0, by.shift.y}});
    case Augmentation::kRotate:
      return move({{size.width / 2.0, size.height / 2.0}, by.degrees * kDegree});
    case Augmentation::kBrightness:
      return change(Recolor::kBrightness, by.factor);
    case Augmentation::kColor:
      return change(Recolor::kSaturation, by.factor);
    case Augmentation::kContrast:
      return change(Recolor::kContrast, by.factor);
    case Augmentation::kSharpness:
      return change(Recolor::kSharpness, by.factor);
    case Augmentation::kPosterize:
      return change(Recolor::kPosterize, by.bits);
    case Augmentation::kSolarize:
      return change(Recolor::kSolarize, by.threshold);
    case Augmentation::kAutoContrast:
      return change(Recolor::kAutoContrast);
    case Augmentation::kEqualize:
      return change(Recolor::kEqualize);
    case Augmentation::kInvert:
      return change(Recolor::kSolarize, 0);
    case Augmentation::kSolarizeAdd:
      return change(Recolor::kSolarizeAdd, by.addend);
  }
}

// `strength` is from 0 to 1.
Amounts draw_amounts(const Policy& most, double strength, Random& random) {
  const double amount = random.below(2) ? strength : -strength;
  const auto whole = [&](double pixels) { return std::trunc(static_cast<float>(amount * pixels)); };
  return {amount * most.shear,           {whole(most.shift.x), whole(most.shift.y)},  amount * most.degrees,
          1 + amount * most.enhancement, std::rint(8 - strength * most.bits_dropped), 255 * (1 - strength)};
}

template <typename Augment>
void add_operation(const Policy& most, double strength, const Augment& step, Size size, Random& random,
                   Effects& effects) {
  const Amounts amounts = draw_amounts(most, strength, random);
  add_augmentation(static_cast<Augmentation>(random.below(14)), amounts, step, size, effects);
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

Effects draw_effects(const RandomRotation& step, Size size, Random& random) {
  const Point middle{size.width / 2.0, size.height / 2.0};
  Warp warp =
      warp_of({step.center.value_or(middle), -step.degrees.draw(random) * kDegree}, step.interpolation, step.fill);
  if (!step.expand) return {warp};
  auto& [a, b, c, d, e, f] = warp.matrix;
  // As in Pillow, the frame reaches to the next whole pixel beyond each corner. The tolerance is for right angles.
  const auto reach = [&](double across, double down, double start) {
    const double x = across * size.width, y = down * size.height;
    return static_cast<int64_t>(std::ceil(start + std::max(x, 0.0) + std::max(y, 0.0) - 1e-9) -
                                std::floor(start + std::min(x, 0.0) + std::min(y, 0.0) + 1e-9));
  };
  const bool is_across = std::abs(a) < 1e-12 && !step.center;
  warp.size = is_across ? Size{size.height, size.width} : Size{reach(a, b, c), reach(d, e, f)};
  const double x = (size.width - warp.size.width) / 2.0, y = (size.height - warp.size.height) / 2.0;
  c += a * x + b * y;
  f += d * x + e * y;
  return {warp};
}

Effects draw_effects(const RandomRot90&, Size size, Random& random) {
  const double width = size.width, height = size.height;
  const std::array<double, 6> turns[] = {
      {0, -1, width, 1, 0, 0}, {-1, 0, width, 0, -1, height}, {0, 1, 0, -1, 0, height}};
  const int64_t count = random.below(4);
  if (!count) return {};
  return {Warp{turns[count - 1], Interpolation::kNearest, {}, count == 2 ? size : Size{size.height, size.width}}};
}

Effects draw_effects(const AutoAugmentation& step, Size size, Random& random) {
  Effects effects;
  add_augmentation(step.augmentation, draw_amounts(usual_policy(size), step.strength, random), step, size, effects);
  return effects;
}

Effects draw_effects(const TimmAugmentation& step, Size size, Random& random) {
  const double drawn = std::isinf(step.deviation) ? random.uniform(0, step.magnitude)
                                                  : step.magnitude + step.deviation * random.normal();
  const double level = std::clamp(drawn, 0.0, step.most) / 10, amount = random.below(2) ? level : -level;
  const double bits = std::trunc(4 * level), threshold = std::min(256.0, std::trunc(256 * level));
  const Amounts amounts{0.3 * amount,
                        {amount * step.translation * size.width, amount * step.translation * size.height},
                        30 * amount,
                        step.increasing ? std::max(0.1, 1 + 0.9 * amount) : 0.1 + 1.8 * level,
                        std::clamp(step.increasing ? 4 - bits : bits, 0.0, 8.0),
                        step.increasing ? 256 - threshold : threshold,
                        std::min(128.0, std::trunc(110 * level))};
  Effects effects;
  add_augmentation(step.augmentation, amounts, step, size, effects);
  return effects;
}

Effects draw_effects(const TrivialAugment& step, Size size, Random& random) {
  Effects effects;
  const double strength = random.below(step.levels) / (step.levels - 1.0);
  add_operation({0.99, {32, 32}, 135, 0.99, 6}, strength, step, size, random, effects);
  return effects;
}

Effects draw_effects(const RandAugment& step, Size size, Random& random) {
  Effects effects;
  const Policy policy = usual_policy(size);
  for (int done = 0; done < step.operations; ++done) {
    add_operation(policy, step.magnitude / (step.levels - 1.0), step, size, random, effects);
  }
  return effects;
}

}  // namespace feedline
