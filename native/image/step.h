// The parameters of each kind of transform.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "image/pixels.h"
#include "random.h"

namespace feedline {

enum class Interpolation { kBilinear, kOpenCvNearest, kOpenCvLinear, kOpenCvCubic, kOpenCvLanczos, kNearest, kBicubic };
enum class Placement { kCenter, kAnywhere, kTenViews };  // for the last, the key is the number of the view
enum class Fit { kFill, kCrop, kPad };
enum class Border { kConstant, kEdge, kReflect, kSymmetric };

// What the policies of augmentation choose from. Draws index the first fourteen.
enum class Augmentation {
  kIdentity,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kRotate,
  kBrightness,
  kColor,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize,
  kInvert,
  kSolarizeAdd,
};

struct Range {
  double low = 0, high = 0;
  double draw(Random& random) const { return random.uniform(low, high); }
  double draw_log_uniform(Random& random) const { return std::exp(random.uniform(std::log(low), std::log(high))); }
};

struct Point {
  double x = 0, y = 0;
};

struct Resize {
  Size size;
  Interpolation interpolation{};
};

struct ResizeShorter {
  int64_t shorter = 0, longest = 0;  // 0 puts no limit on the longer side
  Interpolation interpolation{};
};

struct Letterbox {
  Size size;
  Interpolation interpolation{};
  Fill fill{};
};

struct CenterCrop {
  Size size;
};

struct RandomCrop {
  Size size;
  int64_t left = 0, top = 0, right = 0, bottom = 0;  // the padding
  bool pad_if_needed = false;
  Fill fill{};
};

struct Pad {
  int64_t left = 0, top = 0, right = 0, bottom = 0;
  Fill fill{};
  Border border{};
};

struct RandomZoomOut {
  Range side;
  Fill fill{};
};

struct RandomResize {
  int64_t least = 0, beyond = 0;  // of the shorter side
  Interpolation interpolation{};
};

struct RandomShortestSize {
  std::vector<int64_t> shorter;
  int64_t longest = 0;  // 0 puts no limit on the longer side
  Interpolation interpolation{};
};

struct ScaleJitter {
  Size target;
  Range scale;
  Interpolation interpolation{};
};

// Its key is that of one attempt, or 0 for no crop. `move_annotations` finds the one that suits the boxes.
struct RandomIouCrop {
  Range scale, ratio;
  std::vector<double> overlaps;
  int trials = 0;

  Region attempt(Size whole, uint64_t key) const {
    Random random(key);
    const auto span = [&](int64_t side) {
      const int64_t size = std::min(static_cast<int64_t>(side * scale.draw(random)), side);
      const int64_t begin = static_cast<int64_t>((side - size) * random.uniform());
      return Span{begin, begin + size};
    };
    return key ? Region{span(whole.width), span(whole.height)} : Region{{0, whole.width}, {0, whole.height}};
  }
};

struct ResizeToBucket {
  std::vector<Size> sizes;
  Interpolation interpolation{};
};

struct RandomResizedCrop {
  Size size;
  Range area, ratio;  // a share of the picture; width over height
  Interpolation interpolation{};
};

struct RandomFlip {
  double probability = 0;
  bool vertical = false;
};

struct RandomRot90 {};

struct RandomRotation {
  Range degrees;  // against the clock
  bool expand = false;
  std::optional<Point> center;
  Interpolation interpolation{};
  Fill fill{};
};

struct GaussianBlur {
  Size kernel;
  Range sigma;
};

struct Solarize {
  double threshold = 0;
};

struct CntkCrop {
  std::optional<Size> size;         // if there is one, the ranges are ignored
  std::optional<Range> side, area;  // shares of the shorter side and of the picture
  Range ratio;
  Placement placement{};
};

struct CntkScale {
  Size size;
  Interpolation interpolation{};
  Fit fit{};
  int pad_value = 0;  // -1 repeats the edge
};

struct Grayscale {
  int channels = 1;  // of the result; 0 for as many as there were
};

struct ColorJitter {
  Range brightness, contrast, saturation, hue;
};

struct RandomAffine {
  Range degrees;
  Point translate;  // the most, as shares of the width and the height
  Range scale, shear_x, shear_y;
  std::optional<Point> center;  // by default that of the picture
  Interpolation interpolation{};
  Fill fill{};
};

struct TrivialAugment {
  int levels = 0;  // the number of magnitudes
  Interpolation interpolation{};
  Fill fill{};
};

struct RandAugment {
  int operations = 0, magnitude = 0, levels = 0;
  Interpolation interpolation{};
  Fill fill{};
};

struct AutoAugmentation {
  Augmentation augmentation{};
  double strength = 0;  // from 0 to 1
  Interpolation interpolation{};
  Fill fill{};
};

// Its magnitudes go from 0 to 10.
struct TimmAugmentation {
  Augmentation augmentation{};
  double magnitude = 0, deviation = 0, most = 0;  // an infinite deviation draws evenly from 0 to the magnitude
  bool increasing = false;
  double translation = 0;  // at 10, as a share of the side
  Interpolation interpolation{};
  Fill fill{};
};

struct RandomErasing {
  double probability = 0;
  Range area, ratio;         // a share of the picture; height over width
  std::optional<Fill> fill;  // noise if there is none
  bool after_normalize = false;
};

// No resample after it is folded into what comes before.
struct Seal {};

struct Branch;

// Takes one of the branches.
struct Choice {
  std::vector<Branch> branches;
};

using Step =
    std::variant<Resize, ResizeShorter, Letterbox, CenterCrop, RandomCrop, RandomResizedCrop, RandomFlip, CntkCrop,
                 CntkScale, Grayscale, ColorJitter, RandomAffine, TrivialAugment, RandAugment, RandomErasing, Pad,
                 RandomZoomOut, RandomResize, RandomShortestSize, ScaleJitter, RandomIouCrop, ResizeToBucket,
                 RandomRot90, RandomRotation, GaussianBlur, Solarize, AutoAugmentation, TimmAugmentation, Seal, Choice>;

struct Branch {
  double until = 0;  // its probability, and that of all before it
  std::vector<Step> steps;
};

template <typename... Kinds>
bool is_one_of(const Step& step) {
  return (std::holds_alternative<Kinds>(step) || ...);
}

inline bool changes_colour(const Step& step) {
  if (const auto* choice = std::get_if<Choice>(&step)) {
    return std::any_of(choice->branches.begin(), choice->branches.end(), [](const Branch& one) {
      return std::any_of(one.steps.begin(), one.steps.end(), changes_colour);
    });
  }
  return is_one_of<Grayscale, ColorJitter, TrivialAugment, RandAugment, Solarize, AutoAugmentation, TimmAugmentation>(
      step);
}

}  // namespace feedline
