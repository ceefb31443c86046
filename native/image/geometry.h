// Folds a run of crops, flips and resizes into as few passes over the pixels as give the same result.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "image/pixels.h"

namespace feedline {

struct Step {
  enum Kind {
    kResize,
    kResizeShorter,
    kCenterCrop,
    kRandomCrop,
    kRandomResizedCrop,
    kRandomFlip,
    kCntkCrop,
    kCntkScale
  };
  Kind kind;
  Size size;
  // kResizeShorter: the shorter side, the longest allowed side or 0. kRandomCrop: left, top, right, bottom padding.
  // kRandomResizedCrop: the ranges of area and of aspect ratio. kRandomFlip: the probability.
  // kCntkCrop: the ranges of side, area and aspect ratio, and a Placement; it ignores them if it has a size.
  // kCntkScale: an Interpolation, a Fit and the value to pad with.
  std::array<double, 7> arguments;
};

enum class Interpolation { kAntialiased, kNearest, kLinear, kCubic, kLanczos };
enum class Placement { kCenter, kAnywhere, kTenViews };  // for the last, the key is the number of the view
enum class Fit { kFill, kCrop, kPad };

// Index i shows pixel `origin + step * i` of what lies beneath if it is within `filled`, and black otherwise.
struct Axis {
  int64_t size, origin = 0, step = 1;
  Span filled;

  explicit Axis(int64_t size) : size(size), filled{0, size} {}
  void crop(int64_t start, int64_t length);
  void flip();
  bool padded() const { return filled.size() != size; }
};

struct Window {
  Axis x, y;

  explicit Window(Size size) : x(size.width), y(size.height) {}
  Size size() const { return {x.size, y.size}; }
  bool padded() const { return x.padded() || y.padded(); }
};

// Look through `before`; then, if there is an `after`, resample to `scaled` and look through that.
struct Pass {
  Window before;
  bool transposed = false;  // before.x runs down the stored picture
  Size scaled{};
  std::optional<Window> after{};
  Interpolation interpolation = Interpolation::kAntialiased;
  double pad_value = 0;  // around an OpenCV resize; a negative one repeats the edge

  const Window& last() const { return after ? *after : before; }
  Window& last() { return after ? *after : before; }
};

// `keys[i]` seeds `steps[i]`; `orientation` is the EXIF value.
std::vector<Pass> plan_passes(Size stored, int orientation, const std::vector<Step>& steps, const uint64_t* keys);

}  // namespace feedline
