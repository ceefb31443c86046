#include "image/geometry.h"

#include <algorithm>
#include <cmath>

#include "image/augment.h"

namespace feedline {

void Axis::crop(int64_t start, int64_t length) {
  origin += step * start;
  filled = {std::clamp<int64_t>(filled.begin - start, 0, length), std::clamp<int64_t>(filled.end - start, 0, length)};
  size = length;
}

void Axis::flip() {
  origin += step * (size - 1);
  step = -step;
  filled = {size - filled.end, size - filled.begin};
}

namespace {

// Halves go to the even neighbour, as in Python, so that boxes agree with torchvision's.
int64_t rounded(double value) { return std::llrint(std::min(value, 1e15)); }

int64_t half_up(double value) { return std::max<int64_t>(1, rounded(std::floor(value + 0.5))); }

constexpr int kTries = 10;  // for a random box that fits

class Planner {
 public:
  Planner(Size stored, int orientation, bool masks) : masks_(masks) {
    const bool transposed = orientation >= 5;
    plan_.operations.push_back(Pass{Window(transposed ? Size{stored.height, stored.width} : stored), transposed});
    if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) window().x.flip();
    if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) window().y.flip();
  }

  void apply(const Step& step, uint64_t key) {
    std::visit([&](const auto& kind) { add(kind, key); }, step);
  }

  Plan finish() { return std::move(plan_); }

 private:
  void add(const Resize& step, uint64_t) { resize(step.size, step.interpolation); }
  void add(const ResizeShorter& step, uint64_t) {
    resize(with_shorter_side(step.shorter, step.longest), step.interpolation);
  }
  void add(const Letterbox& step, uint64_t) { letterbox(step); }
  void add(const CenterCrop& step, uint64_t) { center_crop(step.size); }
  void add(const RandomCrop& step, uint64_t key) { random_crop(step, Random(key)); }
  void add(const CntkCrop& step, uint64_t key) { cntk_crop(step, Random(key), key); }
  void add(const CntkScale& step, uint64_t) { cntk_scale(step); }
  void add(const Grayscale& step, uint64_t) { add_effect(Recolor{Recolor::kGray, static_cast<double>(step.channels)}); }
  void add(const Seal&, uint64_t) { sealed_ = plan_.operations.size(); }
  void add(const Solarize& step, uint64_t) { add_effect(Recolor{Recolor::kSolarize, step.threshold}); }

  void add(const Choice& step, uint64_t key) {
    Random random(key);
    const double drawn = random.uniform();
    const auto taken = std::find_if(step.branches.begin(), step.branches.end() - 1,
                                    [&](const Branch& branch) { return drawn < branch.until; });
    for (const Step& inner : taken->steps) apply(inner, random.bits());
  }

  void add(const GaussianBlur& step, uint64_t key) {
    Random random(key);
    add_effect(Blur{step.kernel, step.sigma.draw(random)});
  }

  void add(const Pad& step, uint64_t) {
    const Size size{window().x.size + step.left + step.right, window().y.size + step.top + step.bottom};
    if (size.width < 1 || size.height < 1) throw Problem{Problem::kUnfit, "pad would leave nothing of it"};
    if (step.border == Border::kConstant) return crop(-step.left, -step.top, size, step.fill);
    plan_.operations.push_back(Extension{step, size});
    begin_pass(size);
  }

  void add(const RandomZoomOut& step, uint64_t key) {
    Random random(key);
    const Size whole = window().size(), canvas = scaled(step.side.draw(random));
    const int64_t left = static_cast<int64_t>((canvas.width - whole.width) * random.uniform());
    crop(-left, -static_cast<int64_t>((canvas.height - whole.height) * random.uniform()), canvas, step.fill);
  }

  void add(const RandomResize& step, uint64_t key) {
    resize(with_shorter_side(step.least + Random(key).below(step.beyond - step.least), 0), step.interpolation);
  }

  void add(const RandomShortestSize& step, uint64_t key) {
    const auto [width, height] = window().size();
    const double factor =
        static_cast<double>(step.shorter[Random(key).below(step.shorter.size())]) / std::min(width, height);
    const double most = step.longest ? static_cast<double>(step.longest) / std::max(width, height) : factor;
    resize(scaled(std::min(factor, most)), step.interpolation);
  }

  void add(const ScaleJitter& step, uint64_t key) {
    Random random(key);
    resize(scaled(fitting(step.target) * step.scale.draw(random)), step.interpolation);
  }

  void add(const RandomIouCrop& step, uint64_t key) {
    const auto [x, y] = step.attempt(window().size(), key);
    crop(x.begin, y.begin, {std::max<int64_t>(x.size(), 1), std::max<int64_t>(y.size(), 1)});
  }

  void add(const ResizeToBucket& step, uint64_t) {
    const auto [width, height] = window().size();
    const auto misfit = [across = width, down = height](const Size& size) {
      const double ratio = static_cast<double>(size.width * down) / (size.height * across);
      return std::max(ratio, 1 / ratio);
    };
    const auto best = std::min_element(step.sizes.begin(), step.sizes.end(),
                                       [&](const Size& one, const Size& other) { return misfit(one) < misfit(other); });
    plan_.bucket = static_cast<int>(best - step.sizes.begin());
    const double factor =
        std::max(static_cast<double>(best->width) / width, static_cast<double>(best->height) / height);
    resize({std::max(best->width, rounded(width * factor)), std::max(best->height, rounded(height * factor))},
           step.interpolation);
    center_crop(*best);
  }

  void add(const RandomResizedCrop& step, uint64_t key) {
    random_area_crop(step, Random(key));
    resize(step.size, step.interpolation);
  }

  void add(const RandomFlip& step, uint64_t key) {
    if (Random(key).uniform() >= step.probability) return;
    (step.vertical ? window().y : window().x).flip();
    plan_.mirrored ^= true;
  }

  void add(const RandomErasing& step, uint64_t key) {
    if (step.after_normalize) return plan_.of_normalized.push_back({&step, key});
    add_effect(Erasure{&step, key});
  }

  // Every other kind needs a `draw_effects`.
  template <typename Augment>
  void add(const Augment& step, uint64_t key) {
    Random random(key);
    for (const auto& effect : draw_effects(step, window().size(), random)) {
      std::visit([&](const auto& one) { add_effect(one); }, effect);
    }
  }

  Pass& pass() { return std::get<Pass>(plan_.operations.back()); }
  Window& window() { return pass().last(); }
  void begin_pass(Size size) { plan_.operations.push_back(Pass{Window(size)}); }

  template <typename Effect>
  void add_effect(Effect effect) {
    Size size = window().size();
    if constexpr (std::is_same_v<Effect, Warp>) {
      if (effect.size.width) size = effect.size;
      effect = masks_ ? Warp{effect.matrix, Interpolation::kNearest, {}} : effect;
      effect.size = size;
    } else if (masks_) {
      return;
    }
    plan_.operations.push_back(effect);
    begin_pass(size);
  }

  // By how much the picture may grow, and still fit into that frame.
  double fitting(Size frame) {
    return std::min(static_cast<double>(frame.width) / window().x.size,
                    static_cast<double>(frame.height) / window().y.size);
  }

  // Rounded down, as torchvision does.
  Size scaled(double factor) {
    const auto side = [&](int64_t size) { return static_cast<int64_t>(std::clamp(size * factor, 1.0, 1e15)); };
    return {side(window().x.size), side(window().y.size)};
  }

  void letterbox(const Letterbox& step) {
    const Size whole = window().size();
    const double scale = fitting(step.size);
    resize({std::max<int64_t>(1, rounded(whole.width * scale)), std::max<int64_t>(1, rounded(whole.height * scale))},
           step.interpolation);
    center_crop(step.size, step.fill);
  }

  // `fill` goes where the box reaches beyond the picture.
  void crop(int64_t left, int64_t top, Size size, const Fill& fill = {}) {
    if (left < 0 || top < 0 || left + size.width > window().x.size || top + size.height > window().y.size) {
      const Fill colour = masks_ ? Fill{} : fill;
      if (window().padded() && pass().fill != colour) begin_pass(window().size());  // a pass has one colour
      pass().fill = colour;
    }
    window().x.crop(left, size.width);
    window().y.crop(top, size.height);
  }

  void resize(Size size, Interpolation interpolation) {
    if (!(size == window().size())) resample(size, masks_ ? Interpolation::kNearest : interpolation);
  }

  void resample(Size size, Interpolation interpolation) {
    const Size current = window().size();
    if (pass().after || window().padded() || sealed_ == plan_.operations.size()) begin_pass(current);
    pass().interpolation = interpolation;
    pass().scaled = size;
    pass().after = Window(size);
  }

  Size with_shorter_side(int64_t shorter, int64_t longest) {
    const auto [width, height] = window().size();
    int64_t longer = static_cast<int64_t>(
        std::min(static_cast<double>(shorter) * std::max(width, height) / std::min(width, height), 1e15));
    if (longest && longer > longest) {
      shorter = std::max<int64_t>(1, longest * shorter / longer);
      longer = longest;
    }
    return width <= height ? Size{shorter, longer} : Size{longer, shorter};
  }

  void center_crop(Size size, const Fill& fill = {}) {
    const auto start = [](int64_t excess) { return excess >= 0 ? rounded(excess / 2.0) : excess / 2; };
    crop(start(window().x.size - size.width), start(window().y.size - size.height), size, fill);
  }

  void random_crop(const RandomCrop& step, Random random) {
    Size padded{window().x.size + step.left + step.right, window().y.size + step.top + step.bottom};
    // What is lacking is added on both sides, so that the picture may land anywhere.
    const int64_t across = step.pad_if_needed ? std::max<int64_t>(step.size.width - padded.width, 0) : 0;
    const int64_t down = step.pad_if_needed ? std::max<int64_t>(step.size.height - padded.height, 0) : 0;
    padded = {padded.width + 2 * across, padded.height + 2 * down};
    if (padded.width < step.size.width || padded.height < step.size.height) {
      throw Problem{Problem::kUnfit, "random_crop cannot cut " + step.size.text() + " (width x height) out of " +
                                         padded.text() + "; resize the picture first, or pass pad_if_needed=True"};
    }
    crop_anywhere(padded, step.size, random, step.left + across, step.top + down, step.fill);
  }

  void crop_anywhere(Size room, Size size, Random& random, int64_t left_padding = 0, int64_t top_padding = 0,
                     const Fill& fill = {}) {
    const int64_t top = random.below(room.height - size.height + 1);
    const int64_t left = random.below(room.width - size.width + 1);
    crop(left - left_padding, top - top_padding, size, fill);
  }

  void random_area_crop(const RandomResizedCrop& step, Random random) {
    const Size whole = window().size();
    for (int attempt = 0; attempt < kTries; ++attempt) {
      const double area = step.area.draw(random) * whole.width * whole.height;
      const double ratio = step.ratio.draw_log_uniform(random);
      const Size box{rounded(std::sqrt(area * ratio)), rounded(std::sqrt(area / ratio))};
      if (box.width > 0 && box.width <= whole.width && box.height > 0 && box.height <= whole.height) {
        return crop_anywhere(whole, box, random);
      }
    }
    Size box = whole;
    const double ratio = static_cast<double>(whole.width) / whole.height;
    if (ratio < step.ratio.low) box.height = std::max<int64_t>(1, rounded(whole.width / step.ratio.low));
    if (ratio > step.ratio.high) box.width = std::max<int64_t>(1, rounded(whole.height * step.ratio.high));
    crop((whole.width - box.width) / 2, (whole.height - box.height) / 2, box);
  }

  Size cntk_box(const CntkCrop& step, Random& random) {
    const Size whole = window().size();
    if (step.size) return {std::min(step.size->width, whole.width), std::min(step.size->height, whole.height)};
    for (int attempt = 0; attempt < kTries; ++attempt) {
      Size box = whole;
      if (step.side) box.width = box.height = half_up(std::min(whole.width, whole.height) * step.side->draw(random));
      if (step.area) box.width = box.height = half_up(std::sqrt(whole.width * whole.height * step.area->draw(random)));
      if (const double aspect = step.ratio.draw(random); aspect != 1) {
        const double area = static_cast<double>(box.width) * box.height;
        box = {rounded(std::floor(std::sqrt(area * aspect))), rounded(std::floor(std::sqrt(area / aspect)))};
        if (random.below(2)) std::swap(box.width, box.height);
      }
      box = {std::max<int64_t>(box.width, 1), std::max<int64_t>(box.height, 1)};
      if (box.width <= whole.width && box.height <= whole.height) return box;
    }
    return whole;
  }

  void cntk_crop(const CntkCrop& step, Random random, uint64_t view) {
    constexpr uint64_t kCentreView = 4, kViewsPerSide = 5;
    const Placement placement = step.placement;
    const Size whole = window().size(), box = cntk_box(step, random);
    const int64_t right = whole.width - box.width, bottom = whole.height - box.height;
    const uint64_t corner = placement == Placement::kTenViews ? view % kViewsPerSide : kCentreView;
    if (placement == Placement::kAnywhere) {
      crop_anywhere(whole, box, random);
    } else if (corner == kCentreView) {
      crop(right / 2, bottom / 2, box);
    } else {
      crop(corner % 2 * right, corner / 2 * bottom, box);
    }
    if (placement == Placement::kAnywhere ? random.below(2)
                                          : placement == Placement::kTenViews && view >= kViewsPerSide) {
      window().x.flip();
    }
  }

  void cntk_scale(const CntkScale& step) {
    const Fit fit = step.fit;
    const Size whole = window().size(), target = step.size;
    if (whole == target) return;
    Size scaled = target;
    const double across = static_cast<double>(target.width) / whole.width;
    const double down = static_cast<double>(target.height) / whole.height;
    if (fit != Fit::kFill && (across > down) == (fit == Fit::kCrop)) {
      scaled.height = half_up(static_cast<double>(whole.height) * target.width / whole.width);
    } else if (fit != Fit::kFill) {
      scaled.width = half_up(static_cast<double>(whole.width) * target.height / whole.height);
    }
    resample(scaled, step.interpolation);
    pass().pad_value = step.pad_value;
    crop((scaled.width - target.width) / 2, (scaled.height - target.height) / 2, target);
  }

  Plan plan_;
  const bool masks_;
  size_t sealed_ = 0;  // how many operations there were at the last `Seal`
};

}  // namespace

Plan plan_of(Size stored, int orientation, const std::vector<Step>& steps, const uint64_t* keys, bool masks) {
  Planner planner(stored, orientation, masks);
  for (size_t i = 0; i < steps.size(); ++i) planner.apply(steps[i], keys[i]);
  return planner.finish();
}

}  // namespace feedline
