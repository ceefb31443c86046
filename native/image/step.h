// The parameters of each kind of transform.
#pragma once

#include <optional>
#include <variant>

#include "image/pixels.h"
#include "random.h"

namespace feedline {

enum class Interpolation { kBilinear, kOpenCvNearest, kOpenCvLinear, kOpenCvCubic, kOpenCvLanczos, kNearest, kBicubic };
enum class Placement { kCenter, kAnywhere, kTenViews };  // for the last, the key is the number of the view
enum class Fit { kFill, kCrop, kPad };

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
};

struct RandomResizedCrop {
  Size size;
  Range area, ratio;  // a share of the picture; width over height
  Interpolation interpolation{};
};

struct RandomFlip {
  double probability = 0;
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
  int channels = 1;  // of the result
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

struct RandomErasing {
  double probability = 0;
  Range area, ratio;         // a share of the picture; height over width
  std::optional<Fill> fill;  // noise if there is none
  bool after_normalize = false;
};

// Has the job report the size that the picture has at this point.
struct NoteSize {};

using Step =
    std::variant<Resize, ResizeShorter, Letterbox, CenterCrop, RandomCrop, RandomResizedCrop, RandomFlip, CntkCrop,
                 CntkScale, Grayscale, ColorJitter, RandomAffine, TrivialAugment, RandAugment, RandomErasing, NoteSize>;

inline bool changes_colour(const Step& step) {
  return std::holds_alternative<Grayscale>(step) || std::holds_alternative<ColorJitter>(step) ||
         std::holds_alternative<TrivialAugment>(step) || std::holds_alternative<RandAugment>(step);
}

}  // namespace feedline
