// Lets Python make each kind of step from keyword arguments.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "image/step.h"

namespace nanobind::detail {

// Takes a Python pair, whose items go to the members `kFirst` and `kSecond`.
template <typename Struct, typename Item, Item Struct::* kFirst, Item Struct::* kSecond>
struct members_from_pair {
  using PairCaster = make_caster<std::pair<Item, Item>>;
  NB_TYPE_CASTER(Struct, PairCaster::Name)

  template <typename Flags>  // their type depends on nanobind's version
  bool from_python(handle source, Flags flags, cleanup_list* cleanup) noexcept {
    PairCaster pair;
    if (!pair.from_python(source, flags, cleanup)) return false;
    std::tie(value.*kFirst, value.*kSecond) = pair.operator std::pair<Item, Item>();
    return true;
  }
};

template <>
struct type_caster<feedline::Size>
    : members_from_pair<feedline::Size, int64_t, &feedline::Size::height, &feedline::Size::width> {};
template <>
struct type_caster<feedline::Range>
    : members_from_pair<feedline::Range, double, &feedline::Range::low, &feedline::Range::high> {};
template <>
struct type_caster<feedline::Point>
    : members_from_pair<feedline::Point, double, &feedline::Point::x, &feedline::Point::y> {};

}  // namespace nanobind::detail

namespace feedline {

// To nanobind a bare variant is a union of Python types, and not a class.
struct BoundStep {
  Step step;
};

// A `Step` of _recipe.py keeps its converted form.
inline Step step_of(nanobind::handle given) { return nanobind::cast<const BoundStep&>(given.attr("native")).step; }

inline std::vector<Step> steps_of(const std::vector<nanobind::object>& given) {
  std::vector<Step> steps;
  steps.reserve(given.size());
  for (const nanobind::object& step : given) steps.push_back(step_of(step));
  return steps;
}

inline BoundStep choice_of(const std::vector<std::vector<nanobind::object>>& branches,
                           const std::vector<double>& chances) {
  Choice choice;
  double until = 0;
  for (size_t i = 0; i < branches.size(); ++i)
    choice.branches.push_back({until += chances.at(i), steps_of(branches[i])});
  return {choice};
}

template <typename Kind, typename... Values>
void def_step(nanobind::module_& steps, const char* name, std::pair<const char*, Values Kind::*>... parameters) {
  const auto make = [parameters...](Values... values) {
    Kind kind;
    ((kind.*parameters.second = values), ...);
    return BoundStep{kind};
  };
  steps.def(name, make, nanobind::kw_only(), nanobind::arg(parameters.first)...);
}

inline void bind_steps(nanobind::module_& module) {
  nanobind::enum_<Interpolation>(module, "Interpolation")
      .value("BILINEAR", Interpolation::kBilinear)
      .value("OPENCV_NEAREST", Interpolation::kOpenCvNearest)
      .value("OPENCV_LINEAR", Interpolation::kOpenCvLinear)
      .value("OPENCV_CUBIC", Interpolation::kOpenCvCubic)
      .value("OPENCV_LANCZOS", Interpolation::kOpenCvLanczos)
      .value("NEAREST", Interpolation::kNearest)
      .value("BICUBIC", Interpolation::kBicubic);
  nanobind::enum_<Placement>(module, "Placement")
      .value("CENTER", Placement::kCenter)
      .value("ANYWHERE", Placement::kAnywhere)
      .value("TEN_VIEWS", Placement::kTenViews);
  nanobind::enum_<Fit>(module, "Fit").value("FILL", Fit::kFill).value("CROP", Fit::kCrop).value("PAD", Fit::kPad);
  nanobind::enum_<Item>(module, "Item")
      .value("UINT8", Item::kByte)
      .value("UINT16", Item::kUint16)
      .value("FLOAT32", Item::kFloat);
  nanobind::enum_<Border>(module, "Border")
      .value("CONSTANT", Border::kConstant)
      .value("EDGE", Border::kEdge)
      .value("REFLECT", Border::kReflect)
      .value("SYMMETRIC", Border::kSymmetric);
  nanobind::enum_<Augmentation>(module, "Augmentation")
      .value("ShearX", Augmentation::kShearX)
      .value("ShearY", Augmentation::kShearY)
      .value("TranslateX", Augmentation::kTranslateX)
      .value("TranslateY", Augmentation::kTranslateY)
      .value("Rotate", Augmentation::kRotate)
      .value("Brightness", Augmentation::kBrightness)
      .value("Color", Augmentation::kColor)
      .value("Contrast", Augmentation::kContrast)
      .value("Sharpness", Augmentation::kSharpness)
      .value("Posterize", Augmentation::kPosterize)
      .value("Solarize", Augmentation::kSolarize)
      .value("AutoContrast", Augmentation::kAutoContrast)
      .value("Equalize", Augmentation::kEqualize)
      .value("Invert", Augmentation::kInvert)
      .value("SolarizeAdd", Augmentation::kSolarizeAdd);
  nanobind::class_<BoundStep>(module, "Step");

  using std::pair;
  nanobind::module_ steps = module.def_submodule("steps");
  def_step(steps, "resize", pair("size", &Resize::size), pair("interpolation", &Resize::interpolation));
  def_step(steps, "resize_shorter", pair("shorter", &ResizeShorter::shorter), pair("longest", &ResizeShorter::longest),
           pair("interpolation", &ResizeShorter::interpolation));
  def_step(steps, "letterbox", pair("size", &Letterbox::size), pair("interpolation", &Letterbox::interpolation),
           pair("fill", &Letterbox::fill));
  def_step(steps, "center_crop", pair("size", &CenterCrop::size));
  def_step(steps, "random_crop", pair("size", &RandomCrop::size), pair("left", &RandomCrop::left),
           pair("top", &RandomCrop::top), pair("right", &RandomCrop::right), pair("bottom", &RandomCrop::bottom),
           pair("pad_if_needed", &RandomCrop::pad_if_needed), pair("fill", &RandomCrop::fill));
  def_step(steps, "pad", pair("left", &Pad::left), pair("top", &Pad::top), pair("right", &Pad::right),
           pair("bottom", &Pad::bottom), pair("fill", &Pad::fill), pair("border", &Pad::border));
  def_step(steps, "random_zoom_out", pair("side", &RandomZoomOut::side), pair("fill", &RandomZoomOut::fill));
  def_step(steps, "random_resize", pair("least", &RandomResize::least), pair("beyond", &RandomResize::beyond),
           pair("interpolation", &RandomResize::interpolation));
  def_step(steps, "random_shortest_size", pair("shorter", &RandomShortestSize::shorter),
           pair("longest", &RandomShortestSize::longest), pair("interpolation", &RandomShortestSize::interpolation));
  def_step(steps, "scale_jitter", pair("target", &ScaleJitter::target), pair("scale", &ScaleJitter::scale),
           pair("interpolation", &ScaleJitter::interpolation));
  def_step(steps, "random_iou_crop", pair("scale", &RandomIouCrop::scale), pair("ratio", &RandomIouCrop::ratio),
           pair("overlaps", &RandomIouCrop::overlaps), pair("trials", &RandomIouCrop::trials));
  def_step(steps, "resize_to_bucket", pair("sizes", &ResizeToBucket::sizes),
           pair("interpolation", &ResizeToBucket::interpolation));
  def_step(steps, "random_rotation", pair("degrees", &RandomRotation::degrees), pair("expand", &RandomRotation::expand),
           pair("center", &RandomRotation::center), pair("interpolation", &RandomRotation::interpolation),
           pair("fill", &RandomRotation::fill));
  def_step(steps, "gaussian_blur", pair("kernel", &GaussianBlur::kernel), pair("sigma", &GaussianBlur::sigma));
  def_step(steps, "solarize", pair("threshold", &Solarize::threshold));
  def_step(steps, "auto_augmentation", pair("augmentation", &AutoAugmentation::augmentation),
           pair("strength", &AutoAugmentation::strength), pair("interpolation", &AutoAugmentation::interpolation),
           pair("fill", &AutoAugmentation::fill));
  def_step(steps, "timm_augmentation", pair("augmentation", &TimmAugmentation::augmentation),
           pair("magnitude", &TimmAugmentation::magnitude), pair("deviation", &TimmAugmentation::deviation),
           pair("most", &TimmAugmentation::most), pair("increasing", &TimmAugmentation::increasing),
           pair("translation", &TimmAugmentation::translation), pair("interpolation", &TimmAugmentation::interpolation),
           pair("fill", &TimmAugmentation::fill));
  def_step(steps, "random_resized_crop", pair("size", &RandomResizedCrop::size), pair("area", &RandomResizedCrop::area),
           pair("ratio", &RandomResizedCrop::ratio), pair("interpolation", &RandomResizedCrop::interpolation));
  def_step(steps, "random_flip", pair("probability", &RandomFlip::probability),
           pair("vertical", &RandomFlip::vertical));
  def_step(steps, "cntk_crop", pair("size", &CntkCrop::size), pair("side", &CntkCrop::side),
           pair("area", &CntkCrop::area), pair("ratio", &CntkCrop::ratio), pair("placement", &CntkCrop::placement));
  def_step(steps, "cntk_scale", pair("size", &CntkScale::size), pair("interpolation", &CntkScale::interpolation),
           pair("fit", &CntkScale::fit), pair("pad_value", &CntkScale::pad_value));
  def_step(steps, "grayscale", pair("channels", &Grayscale::channels));
  def_step(steps, "color_jitter", pair("brightness", &ColorJitter::brightness),
           pair("contrast", &ColorJitter::contrast), pair("saturation", &ColorJitter::saturation),
           pair("hue", &ColorJitter::hue));
  def_step(steps, "random_affine", pair("degrees", &RandomAffine::degrees), pair("translate", &RandomAffine::translate),
           pair("scale", &RandomAffine::scale), pair("shear_x", &RandomAffine::shear_x),
           pair("shear_y", &RandomAffine::shear_y), pair("center", &RandomAffine::center),
           pair("interpolation", &RandomAffine::interpolation), pair("fill", &RandomAffine::fill));
  def_step(steps, "trivial_augment", pair("levels", &TrivialAugment::levels),
           pair("interpolation", &TrivialAugment::interpolation), pair("fill", &TrivialAugment::fill));
  def_step(steps, "rand_augment", pair("operations", &RandAugment::operations),
           pair("magnitude", &RandAugment::magnitude), pair("levels", &RandAugment::levels),
           pair("interpolation", &RandAugment::interpolation), pair("fill", &RandAugment::fill));
  def_step(steps, "random_erasing", pair("probability", &RandomErasing::probability),
           pair("area", &RandomErasing::area), pair("ratio", &RandomErasing::ratio), pair("fill", &RandomErasing::fill),
           pair("after_normalize", &RandomErasing::after_normalize));
  steps.def("choice", choice_of, nanobind::kw_only(), nanobind::arg("branches"), nanobind::arg("chances"));
  steps.def("random_rot90", [] { return BoundStep{RandomRot90{}}; });
  steps.def("seal", [] { return BoundStep{Seal{}}; });
}

}  // namespace feedline
