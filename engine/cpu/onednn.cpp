#include "engine/cpu/onednn.h"

#include <oneapi/dnnl/dnnl.hpp>

#include <map>
#include <optional>

namespace tacit::cpu {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Dims = dnnl::memory::dims;

dnnl::memory::data_type type_of(const Operand& operand) {
  return operand.dtype == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

// Later instruction sets include the bits of earlier ones.
bool uses(dnnl::cpu_isa set) {
  const auto bits = static_cast<unsigned>(set);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

dnnl::primitive_attr with_our_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// oneDNN 2 takes an op's arguments through a descriptor of their own, and oneDNN 3 takes them directly.
template <class Primitive, class... Hint, class... Arguments>
typename Primitive::primitive_desc describe(const dnnl::engine& engine, const std::tuple<Arguments...>& arguments,
                                            const Hint&... hint) {
  return std::apply(
      [&](const auto&... each) {
#if DNNL_VERSION_MAJOR >= 3
        return typename Primitive::primitive_desc(engine, each..., hint..., with_our_scratch());
#else
        return
            typename Primitive::primitive_desc(typename Primitive::desc(each...), with_our_scratch(), engine, hint...);
#endif
      },
      arguments);
}

// One primitive, with memory objects that are pointed at their addresses before each run.
class StagedOperand {
 public:
  StagedOperand(const dnnl::primitive_desc_base& description, const std::vector<int>& roles)
      : primitive_(description.get()), roles_(roles) {
    roles_.push_back(DNNL_ARG_SCRATCHPAD);
    for (const int role : roles_) {
      const Layout layout = description.query_md(dnnl::query::exec_arg_md, role);
      memory_.emplace(role, dnnl::memory(layout, description.get_engine(), DNNL_MEMORY_NONE));
    }
  }

  size_t scratch_bytes() const { return memory_.at(DNNL_ARG_SCRATCHPAD).get_desc().get_size(); }

  // One address for each role, and then the scratch.
  void run(const dnnl::stream& stream, std::initializer_list<void*> addresses) const {
    auto role = roles_.begin();
    for (void* address : addresses) memory_.at(*role++).set_data_handle(address);
    primitive_.execute(stream, memory_);
  }

 private:
  dnnl::primitive primitive_;
  std::vector<int> roles_;
  std::unordered_map<int, dnnl::memory> memory_;
};

// A primitive on an op's three operands. Weights pass through scratch where it wants them in a layout of its own.
class Call {
 public:
  Call(const dnnl::primitive_desc_base& description, const std::vector<int>& roles, const Layout& our_weights)
      : stream_(description.get_engine()),
        main_(description, roles),
        writes_weights_(roles[2] == DNNL_ARG_DIFF_WEIGHTS) {
    const Layout theirs = description.query_md(dnnl::query::exec_arg_md, roles[writes_weights_ ? 2 : 1]);
    if (theirs == our_weights) return;
    const dnnl::engine engine = description.get_engine();
    const Layout &from = writes_weights_ ? theirs : our_weights, &to = writes_weights_ ? our_weights : theirs;
    reorder_.emplace(dnnl::reorder::primitive_desc(engine, from, engine, to, with_our_scratch()),
                     std::vector{DNNL_ARG_FROM, DNNL_ARG_TO});
    weight_bytes_ = round_up(theirs.get_size(), 256);
  }

  size_t scratch_bytes() const {
    return weight_bytes_ + std::max(main_.scratch_bytes(), reorder_ ? reorder_->scratch_bytes() : 0);
  }

  void run(void* first, void* second, void* result, void* scratch) {
    void* rest = static_cast<std::byte*>(scratch) + weight_bytes_;
    if (!reorder_) {
      main_.run(stream_, {first, second, result, rest});
    } else if (writes_weights_) {
      main_.run(stream_, {first, second, scratch, rest});
      reorder_->run(stream_, {scratch, result, rest});
    } else {
      reorder_->run(stream_, {second, scratch, rest});
      main_.run(stream_, {first, scratch, result, rest});
    }
    stream_.wait();
  }

 private:
  dnnl::stream stream_;
  StagedOperand main_;
  bool writes_weights_;
  std::optional<StagedOperand> reorder_;
  size_t weight_bytes_ = 0;
};

// A convolution in oneDNN's terms. It lists sizes as NCHW, whatever the layout.
struct Geometry {
  Layout x, y, our_weights, any_weights;
  Dims strides, pad_before, pad_after;
  Dims key;

  Geometry(const op::Window& w, int64_t filters, const Operand& activations, const Operand& weights)
      : x({w.batch, w.channels, w.height, w.width}, type_of(activations), Tag::nhwc),
        y({w.batch, filters, w.out_height, w.out_width}, type_of(activations), Tag::nhwc),
        our_weights({filters, w.channels, w.size, w.size}, type_of(weights), Tag::ohwi),
        any_weights({filters, w.channels, w.size, w.size}, type_of(weights), Tag::any),
        strides{w.stride, w.stride},
        pad_before{w.pad, w.pad},
        pad_after{pad_after_for(w, w.height, w.out_height), pad_after_for(w, w.width, w.out_width)},
        key{w.batch, w.height, w.width, w.channels, w.size, w.stride, w.pad, w.out_height, w.out_width, filters} {}

  // Pixels that no window reaches need no negative padding, unless they would fit another window.
  static int64_t pad_after_for(const op::Window& w, int64_t in, int64_t out) {
    const int64_t least = (out - 1) * w.stride + w.size - w.pad - in;
    return least >= 0 ? least : std::min<int64_t>(0, least + w.stride - 1);
  }

  auto arguments() const {
    return std::tuple(dnnl::algorithm::convolution_direct, x, any_weights, y, strides, pad_before, pad_after);
  }

  dnnl::convolution_forward::primitive_desc forward(const dnnl::engine& engine) const {
    return describe<dnnl::convolution_forward>(
        engine, std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), arguments()));
  }
};

}  // namespace

struct OneDnn::State {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  std::map<Dims, std::shared_ptr<Call>> calls;

  template <class T, class Make>
  Kernel kernel_for(T op, Dims key, const Make& make) {
    key.push_back(Op(op).index());
    key.push_back(static_cast<int64_t>(std::get<0>(op.operands()).dtype));
    std::shared_ptr<Call>& call = calls[key];
    if (!call) call = std::make_shared<Call>(make());
    return {call->scratch_bytes(), [call](const Op& placed, void* scratch) {
              T copy = std::get<T>(placed);
              const auto [first, second, result] = copy.operands();
              call->run(first.data, second.data, result.data, scratch);
            }};
  }
};

OneDnn::OneDnn() : state_(std::make_unique<State>()) {}

OneDnn::~OneDnn() = default;

bool OneDnn::has_bf16() { return uses(dnnl::cpu_isa::avx512_core_bf16); }

bool OneDnn::has_amx() { return uses(dnnl::cpu_isa::avx512_core_amx); }

Kernel OneDnn::lower(const op::Conv& op) {
  const Geometry geometry(op.window, op.filters, op.x, op.w);
  return state_->kernel_for(op, geometry.key, [&] {
    return Call(geometry.forward(state_->engine), {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}, geometry.our_weights);
  });
}

Kernel OneDnn::lower(const op::ConvDataGrad& op) {
  const Geometry geometry(op.window, op.filters, op.dy, op.w);
  return state_->kernel_for(op, geometry.key, [&] {
    const dnnl::engine& engine = state_->engine;
    return Call(describe<dnnl::convolution_backward_data>(engine, geometry.arguments(), geometry.forward(engine)),
                {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}, geometry.our_weights);
  });
}

Kernel OneDnn::lower(const op::ConvWeightGrad& op) {
  const Geometry geometry(op.window, op.filters, op.x, op.dw);
  return state_->kernel_for(op, geometry.key, [&] {
    const dnnl::engine& engine = state_->engine;
    const auto forward = Geometry(op.window, op.filters, op.x, op.x).forward(engine);
    return Call(describe<dnnl::convolution_backward_weights>(engine, geometry.arguments(), forward),
                {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS}, geometry.our_weights);
  });
}

Kernel OneDnn::lower(const op::Matmul& op) {
  return state_->kernel_for(op, {op.m, op.n, op.k, op.transpose_a, op.transpose_b, static_cast<int64_t>(op.y.dtype)},
                            [&] {
                              const Layout a({op.m, op.k}, type_of(op.a), op.transpose_a ? Tag::ba : Tag::ab);
                              const Layout b({op.k, op.n}, type_of(op.b), op.transpose_b ? Tag::ba : Tag::ab);
                              const Layout y({op.m, op.n}, type_of(op.y), Tag::ab);
                              return Call(describe<dnnl::matmul>(state_->engine, std::tuple(a, b, y)),
                                          {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}, b);
                            });
}

}  // namespace tacit::cpu
