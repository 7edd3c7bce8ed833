// Runs one of TensorFlow's own analyses on GraphDef or SavedModel files. Started by `ref`.
//   driver COMMAND REPEATS TIMEOUT_SECONDS < list of paths
// Prints one JSON object per path. Each file is handled in a child process.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"
#include "tensorflow/compiler/jit/flags.h"
#include "tensorflow/compiler/tf2xla/const_analysis.h"
#include "tensorflow/compiler/tf2xla/functionalize_control_flow.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/common_runtime/function_body.h"
#include "tensorflow/core/common_runtime/function_def_utils.h"
#include "tensorflow/core/common_runtime/function_optimization_registry.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"
#include "tensorflow/core/protobuf/saved_model.pb.h"
#include "tensorflow/core/public/session.h"

using namespace tensorflow;
using absl::Status;
using absl::StrCat;
using Strings = std::vector<std::string>;
using Fields = std::map<std::string, std::string>;  // key -> JSON text

// ---- JSON and clocks -------------------------------------------------------------------------
static std::string Quote(absl::string_view text) {
  std::string out = "\"";
  for (unsigned char c : text)
    out += c < 32 || c > 126 || c == '"' || c == '\\' ? absl::StrFormat("\\u%04x", c) : std::string(1, c);
  return out + "\"";
}
static std::string List(const Strings& items) { return "[" + absl::StrJoin(items, ",") + "]"; }
static std::string Sorted(Strings items) {
  std::sort(items.begin(), items.end());
  for (auto& item : items) item = Quote(item);
  return List(items);
}
static std::string Object(const Fields& fields) {
  Strings items;
  for (auto& [key, value] : fields) items.push_back(Quote(key) + ":" + value);
  return "{" + absl::StrJoin(items, ",") + "}";
}
static std::string Real(double x) { return std::isfinite(x) ? absl::StrFormat("%.9g", x) : Quote(StrCat(x)); }
static std::string FirstLine(const Status& s) { return std::string(s.message().substr(0, s.message().find('\n'))); }

static std::map<std::string, double> seconds;  // the best time of each stage
template <class Work>
static Status Timed(const char* stage, Work work) {
  auto start = std::chrono::steady_clock::now();
  Status status = work();
  double took = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  seconds[stage] = seconds.count(stage) ? std::min(seconds[stage], took) : took;
  return status;
}

// ---- Loading ---------------------------------------------------------------------------------
static Status Decode(const std::string& path, const std::string& bytes, GraphDef* def) {
  auto read = [&](google::protobuf::Message* message) {
    return absl::EndsWith(path, ".pbtxt") ? google::protobuf::TextFormat::ParseFromString(bytes, message)
                                          : message->ParseFromString(bytes);
  };
  if (!absl::EndsWith(path, "saved_model.pb") && !absl::EndsWith(path, "saved_model.pbtxt"))
    return read(def) ? Status() : absl::InvalidArgumentError("not a GraphDef");
  SavedModel model;
  if (!read(&model) || model.meta_graphs().empty()) return absl::InvalidArgumentError("not a SavedModel");
  def->Swap(model.mutable_meta_graphs(0)->mutable_graph_def());
  return Status();
}

static Status Build(const GraphDef& def, Graph* graph) {
  GraphConstructorOptions options;
  options.allow_internal_ops = true;
  return ConvertGraphDefToGraph(options, def, graph);
}

// ---- parse -----------------------------------------------------------------------------------
static std::string Listing(const Graph& graph) {
  Strings lines;
  for (const Node* node : graph.op_nodes()) {
    std::map<int, std::string> data;
    std::set<std::string> control;
    for (const Edge* e : node->in_edges()) {
      if (!e->IsControlEdge()) data[e->dst_input()] = StrCat(e->src()->name(), ":", e->src_output());
      else if (e->src()->IsOp()) control.insert("^" + e->src()->name());
    }
    std::string line = StrCat(node->name(), " ", node->type_string());
    for (auto& [slot, source] : data) line += " " + source;
    for (auto& source : control) line += " " + source;
    lines.push_back(line);
  }
  return Sorted(lines);
}

static Fields Listings(const Graph& graph, const FunctionLibraryDefinition& library) {
  Fields functions;
  for (auto& name : library.ListFunctionNames()) {
    std::unique_ptr<FunctionBody> body;
    bool ok = FunctionDefToBodyHelper(*library.Find(name), AttrSlice(), &library, &body).ok();
    functions[name] = ok ? Listing(*body->graph) : "null";
  }
  return {{"main", Listing(graph)}, {"functions", Object(functions)}};
}

// ---- consts ----------------------------------------------------------------------------------
// Every graph gets a runtime of its own, so that its answer starts from an empty cache.
static Status MustBeConstant(const Graph& graph, const FunctionLibraryDefinition& library, const char* stage,
                             std::string* answer) {
  ProcessFunctionLibraryRuntime runtimes(nullptr, Env::Default(), nullptr, graph.versions().producer(), &library,
                                         OptimizerOptions());
  auto* runtime = runtimes.GetFLR(ProcessFunctionLibraryRuntime::kDefaultFLRDevice);
  int count = 0;
  for (const Node* node : graph.op_nodes()) {
    if (!node->IsArg()) continue;
    int index;
    TF_RETURN_IF_ERROR(GetNodeAttr(node->attrs(), "index", &index));
    if (index < 0) return absl::InvalidArgumentError("negative argument index");
    count = std::max(count, index + 1);
  }
  std::vector<bool> args(count), nodes(graph.num_node_ids());
  TF_RETURN_IF_ERROR(Timed(stage, [&] { return BackwardsConstAnalysis(graph, &args, &nodes, runtime); }));
  Strings indices, names;
  for (int i = 0; i < count; ++i)
    if (args[i]) indices.push_back(StrCat(i));
  for (const Node* node : graph.op_nodes())
    if (nodes[node->id()]) names.push_back(node->name());
  *answer = Object({{"args", List(indices)}, {"nodes", Sorted(names)}});
  return Status();
}

static Status Consts(const Graph& graph, const Strings& names, bool last_round, Fields& answer) {
  const FunctionLibraryDefinition& library = graph.flib_def();
  TF_RETURN_IF_ERROR(MustBeConstant(graph, library, "analyse", &answer["main"]));
  Fields functions;
  for (auto& name : last_round ? names : Strings()) {
    std::unique_ptr<FunctionBody> body;
    if (!FunctionDefToBodyHelper(*library.Find(name), AttrSlice(), &library, &body).ok() ||
        !MustBeConstant(*body->graph, library, "unreported", &functions[name]).ok())
      functions[name] = "null";
  }
  answer["functions"] = Object(functions);
  return Status();
}

// Gives each If, Case and While node private copies of its functions: the cache then cannot mix up two uses.
static void Unshare(GraphDef& def) {
  std::map<std::string, FunctionDef*> originals;
  std::vector<std::pair<std::string, std::string>> copies;
  auto rename = [&](NameAttrList& function) {
    if (!originals.count(function.name())) return;
    copies.push_back({function.name(), StrCat(function.name(), "_copy_", copies.size())});
    function.set_name(copies.back().second);
  };
  auto visit = [&](NodeDef& node) {
    auto& attrs = *node.mutable_attr();
    for (const char* key : {"then_branch", "else_branch", "cond", "body", "branches"}) {
      if (!attrs.count(key)) continue;
      if (attrs[key].has_func()) rename(*attrs[key].mutable_func());
      if (attrs[key].has_list())
        for (auto& function : *attrs[key].mutable_list()->mutable_func()) rename(function);
    }
  };
  for (auto& function : *def.mutable_library()->mutable_function()) originals[function.signature().name()] = &function;
  for (auto& node : *def.mutable_node()) visit(node);
  for (auto& [name, function] : originals)
    for (auto& node : *function->mutable_node_def()) visit(node);
  for (auto& [original, name] : copies) {
    FunctionDef* copy = def.mutable_library()->add_function();
    *copy = *originals[original];
    copy->mutable_signature()->set_name(name);
  }
}

// ---- bridge and roundtrip --------------------------------------------------------------------
// The wheel lacks LLVM's headers, so the pass interface and its two registries are declared here by layout.
struct Pass {
  struct Name { const char* data; size_t size; };
  virtual ~Pass() = default;
  virtual Name name() const = 0;
  virtual int GetPassState(const DeviceSet*, const ConfigProto&, const Graph&, const FunctionLibraryDefinition&) const = 0;
  virtual Status Run(const std::string&, const ConfigProto&, void* module, const Graph&,
                     const FunctionLibraryDefinition&) = 0;
};
namespace tensorflow {
struct MlirOptimizationPassRegistry {
  static MlirOptimizationPassRegistry& Global();
  std::set<std::pair<int, Pass*>> passes;  // by priority
};
struct MlirV1CompatOptimizationPassRegistry {
  static MlirV1CompatOptimizationPassRegistry& Global();
  Pass* pass;
};
}  // namespace tensorflow

struct NamedDevice : Device {  // the passes only read a device's name
  explicit NamedDevice(const char* type) : Device(nullptr, Attributes(type)) {}
  static DeviceAttributes Attributes(const char* type) {
    DeviceAttributes attributes;
    attributes.set_name(StrCat("/job:localhost/replica:0/task:0/device:", type, ":0"));
    attributes.set_device_type(type);
    return attributes;
  }
  Status Sync() override { return Status(); }
};

static Status Bridge(Graph& graph, Fields& answer) {
  using X = ConfigProto::Experimental;
  for (Node* node : graph.op_nodes()) node->set_assigned_device_name(node->requested_device());
  NamedDevice cpu("CPU"), tpu("TPU");
  DeviceSet cpu_only, with_tpu;
  cpu_only.AddDevice(&cpu), with_tpu.AddDevice(&cpu), with_tpu.AddDevice(&tpu);
  for (const char* setting : {"default", "enable", "rollout_on", "rollout_off", "enable+rollout_off", "flag_on",
                              "flag_on+rollout_off", "flag_off+enable", "optimize"}) {
    auto has = [&](const char* word) { return absl::StrContains(setting, word); };
    auto choice = [&](const char* on, const char* off) {
      return has(on) ? X::MLIR_BRIDGE_ROLLOUT_ENABLED
                     : has(off) ? X::MLIR_BRIDGE_ROLLOUT_DISABLED : X::MLIR_BRIDGE_ROLLOUT_UNSPECIFIED;
    };
    ConfigProto config;
    config.mutable_experimental()->set_enable_mlir_bridge(has("enable"));
    config.mutable_experimental()->set_enable_mlir_graph_optimization(has("optimize"));
    config.mutable_experimental()->set_mlir_bridge_rollout(choice("rollout_on", "rollout_off"));
    GetMlirCommonFlags()->tf_mlir_enable_mlir_bridge = choice("flag_on", "flag_off");
    auto states = [&](const Pass& pass) {
      std::string letters;
      for (const DeviceSet* devices : {(DeviceSet*)nullptr, &cpu_only, &with_tpu})
        letters += "DEF"[pass.GetPassState(devices, config, graph, graph.flib_def())];
      return Quote(letters);
    };
    Fields row = {{"v1_compat", states(*MlirV1CompatOptimizationPassRegistry::Global().pass)}};
    for (auto& [priority, pass] : MlirOptimizationPassRegistry::Global().passes)
      row[std::string(pass->name().data, pass->name().size)] = states(*pass);
    answer[setting] = Object(row);
  }
  return Status();
}

struct IdlePass : Pass {  // enabled, but does nothing: only the round trip is left
  Name name() const override { return {"idle", 4}; }
  int GetPassState(const DeviceSet*, const ConfigProto&, const Graph&, const FunctionLibraryDefinition&) const override {
    return 1;
  }
  Status Run(const std::string&, const ConfigProto&, void*, const Graph&, const FunctionLibraryDefinition&) override {
    return Status();
  }
};

static Status RoundTrips(std::unique_ptr<Graph>& graph, Fields& answer) {
  MlirOptimizationPassRegistry::Global().passes = {{0, new IdlePass}};
  FunctionLibraryDefinition library(graph->flib_def());
  NamedDevice cpu("CPU");
  DeviceSet devices;
  devices.AddDevice(&cpu);
  Strings stages, control_returns;
  for (int trip = 0; trip <= 3; ++trip) {
    bool updated;
    if (trip)
      TF_RETURN_IF_ERROR(Timed("analyse", [&] {
        return FunctionOptimizationPassRegistry::Global().Run("main", devices, ConfigProto(), {}, &graph, &library,
                                                              &control_returns, &updated);
      }));
    Fields stage = Listings(*graph, library), texts;
    for (const Node* node : graph->op_nodes()) {
      NodeDef rest = node->def();
      rest.clear_input();
      std::string text;
      google::protobuf::TextFormat::PrintToString(rest, &text);
      texts[node->name()] = Quote(text);
    }
    stage["texts"] = Object(texts);
    stages.push_back(Object(stage));
  }
  answer["stages"] = List(stages);
  return Status();
}

// ---- functionalize ---------------------------------------------------------------------------
// The If and While nodes that the rewrite made, nested as in the result, and the v1 nodes that it left.
template <class Nodes>
static std::string Nesting(const Nodes& nodes, const FunctionLibraryDefinition& library, const Strings& old) {
  Strings items;
  for (const NodeDef& node : nodes) {
    auto name = [&](const char* key) { return node.attr().at(key).func().name(); };
    auto is_new = [&](const char* key) { return node.attr().count(key) && !absl::c_linear_search(old, name(key)); };
    auto inside = [&](const char* key) { return Nesting(library.Find(name(key))->node_def(), library, old); };
    if (is_new("body"))
      items.push_back(StrCat("While", node.attr().at("T").list().type_size(), "(", inside("cond"), "|", inside("body"), ")"));
    else if (is_new("then_branch"))
      items.push_back(StrCat("If(", inside("then_branch"), "|", inside("else_branch"), ")"));
    for (const char* op : {"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"})
      if (node.op() == op || node.op() == StrCat("Ref", op)) items.push_back(op);
  }
  std::sort(items.begin(), items.end());
  return absl::StrJoin(items, " ");
}

static Status Functionalize(Graph& graph, GraphDef* result) {
  FunctionLibraryDefinition library(graph.flib_def());
  TF_RETURN_IF_ERROR(Timed("analyse", [&] { return FunctionalizeControlFlow(&graph, &library); }));
  graph.ToGraphDef(result);
  *result->mutable_library() = library.ToProto();
  return Status();
}

// ---- run -------------------------------------------------------------------------------------
static Status Feed(const NodeDef& node, int k, int trial, Tensor* tensor) {
  DataType type;
  TF_RETURN_IF_ERROR(GetNodeAttr(node, "dtype", &type));
  TensorShape shape;
  if (node.attr().count("shape"))
    for (auto& dim : node.attr().at("shape").shape().dim()) shape.AddDim(dim.size() < 0 ? 2 : dim.size());
  *tensor = Tensor(type, shape);
  for (int i = 0; i < shape.num_elements(); ++i) {
    int v = (3 * k + 2 * trial + i) % 7 - 1;
    if (type == DT_INT32) static_cast<int32_t*>(tensor->data())[i] = v;
    else if (type == DT_FLOAT) static_cast<float*>(tensor->data())[i] = v / 2.0f;
    else if (type == DT_BOOL) static_cast<bool*>(tensor->data())[i] = (trial >> (k % 2)) & 1;
    else return absl::UnimplementedError("no stated input for this type");
  }
  return Status();
}

static std::string Value(const Tensor& tensor, int axis, int& at) {
  if (axis < tensor.dims()) {
    Strings items;
    for (int i = 0; i < tensor.dim_size(axis); ++i) items.push_back(Value(tensor, axis + 1, at));
    return List(items);
  }
  if (tensor.dtype() == DT_INT32) return StrCat(static_cast<int32_t*>(tensor.data())[at++]);
  if (tensor.dtype() == DT_FLOAT) return Real(static_cast<float*>(tensor.data())[at++]);
  if (tensor.dtype() == DT_BOOL) return static_cast<bool*>(tensor.data())[at++] ? "true" : "false";
  return "null";
}

static Status Execute(const GraphDef& def, Fields& answer) {
  SessionOptions options;
  auto& graph_options = *options.config.mutable_graph_options();
  graph_options.mutable_optimizer_options()->set_opt_level(OptimizerOptions::L0);
  graph_options.mutable_rewrite_options()->set_disable_meta_optimizer(true);
  options.config.set_operation_timeout_in_ms(10000);
  std::map<std::string, const NodeDef*> inputs;
  for (auto& node : def.node())
    if (node.op() == "Placeholder") inputs[node.name()] = &node;
  for (auto& node : def.node()) {
    if (!absl::StartsWith(node.name(), "out") || absl::StrContains(node.name(), "/")) continue;
    Strings values;
    for (int trial = 0; trial < 4; ++trial) {
      std::vector<std::pair<std::string, Tensor>> feeds;
      for (auto& [name, input] : inputs) {
        feeds.push_back({name, Tensor()});
        TF_RETURN_IF_ERROR(Feed(*input, feeds.size() - 1, trial, &feeds.back().second));
      }
      std::unique_ptr<Session> session(NewSession(options));
      TF_RETURN_IF_ERROR(session->Create(def));
      std::vector<Tensor> results;
      Status status = Timed("analyse", [&] { return session->Run(feeds, {node.name()}, {}, &results); });
      int at = 0;
      if (status.ok()) values.push_back(Value(results[0], 0, at));
      else if (absl::StrContains(status.message(), "Retval[0] does not have value")) values.push_back(Quote("dead"));
      else return status;
    }
    answer[node.name()] = List(values);
  }
  return answer.empty() ? absl::InvalidArgumentError("no node named out*") : Status();
}

// ---- facts -----------------------------------------------------------------------------------
static std::string Default(const AttrValue& value) {
  Strings items;
  switch (value.value_case()) {
    case AttrValue::kI: return StrCat(value.i());
    case AttrValue::kF: return Real(value.f());
    case AttrValue::kB: return value.b() ? "true" : "false";
    case AttrValue::kS: return Quote(value.s());
    case AttrValue::kType: return Quote(DataType_Name(value.type()));
    case AttrValue::kList:
      for (auto x : value.list().i()) items.push_back(StrCat(x));
      for (auto x : value.list().f()) items.push_back(Real(x));
      for (auto& x : value.list().s()) items.push_back(Quote(x));
      for (auto x : value.list().type()) items.push_back(Quote(DataType_Name(DataType(x))));
      return List(items);
    default: return "null";
  }
}

static std::string Facts() {
  auto arguments = [](const auto& args) {
    Strings items;
    for (const OpDef::ArgDef& arg : args) {
      Fields f = {{"name", Quote(arg.name())}};
      if (arg.type() != DT_INVALID) f["type"] = Quote(DataType_Name(arg.type()));
      if (!arg.type_attr().empty()) f["type_attr"] = Quote(arg.type_attr());
      if (!arg.number_attr().empty()) f["number_attr"] = Quote(arg.number_attr());
      if (!arg.type_list_attr().empty()) f["type_list_attr"] = Quote(arg.type_list_attr());
      if (arg.is_ref()) f["is_ref"] = "true";
      items.push_back(Object(f));
    }
    return List(items);
  };
  std::set<std::string> xla_cpu;
  for (auto* kernel : XlaOpRegistry::DeviceKernels("XLA_CPU_JIT", true)) xla_cpu.insert(kernel->op());
  const Strings xla = XlaOpRegistry::GetAllRegisteredOps();
  std::vector<OpDef> ops;
  OpRegistry::Global()->GetRegisteredOps(&ops);
  Fields all;
  for (const OpDef& op : ops) {
    Fields f = {{"inputs", arguments(op.input_arg())}, {"outputs", arguments(op.output_arg())}}, defaults;
    for (auto& attr : op.attr())
      if (attr.has_default_value()) defaults[attr.name()] = Default(attr.default_value());
    auto& constant = *XlaOpRegistry::CompileTimeConstantInputArgNames(op.name());
    if (!defaults.empty()) f["defaults"] = Object(defaults);
    if (op.is_stateful()) f["stateful"] = "true";
    if (absl::c_linear_search(xla, op.name())) f["xla"] = "true";
    if (xla_cpu.count(op.name())) f["xla_cpu"] = "true";
    if (!constant.empty()) f["const_inputs"] = Sorted(Strings(constant.begin(), constant.end()));
    if (XlaOpRegistry::IsMetadataOp(op.name())) f["metadata"] = "true";
    all[op.name()] = Object(f);
  }
  return Object(all);
}

// ---- One file --------------------------------------------------------------------------------
static Status Round(const std::string& command, const std::string& path, const std::string& bytes, bool last,
                    Fields& answer) {
  GraphDef def, functional;
  TF_RETURN_IF_ERROR(Timed("decode", [&] { return Decode(path, bytes, &def); }));
  Strings names;
  for (auto& function : def.library().function()) names.push_back(function.signature().name());
  if (command == "consts-unshared") Unshare(def);
  auto graph = std::make_unique<Graph>(OpRegistry::Global());
  TF_RETURN_IF_ERROR(Timed("build", [&] { return Build(def, graph.get()); }));
  if (command == "parse") return answer = Listings(*graph, graph->flib_def()), Status();
  if (command == "consts" || command == "consts-unshared") return Consts(*graph, names, last, answer);
  if (command == "bridge") return Timed("analyse", [&] { return Bridge(*graph, answer); });
  if (command == "roundtrip") return RoundTrips(graph, answer);
  if (command == "run") return Execute(def, answer);
  TF_RETURN_IF_ERROR(Functionalize(*graph, &functional));
  if (command == "run-functionalized") return Execute(functional, answer);
  FunctionLibraryDefinition library(OpRegistry::Global(), functional.library());
  answer["nesting"] = Quote(Nesting(functional.node(), library, names));
  return Status();
}

static std::string Failure(absl::string_view message) { return Object({{"error", Quote(message)}}); }

static std::string HandleFile(const std::string& command, const std::string& path, int repeats) {
  std::ostringstream stream;
  stream << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string bytes = stream.str();
  Fields answer, times;
  rusage usage;
  for (int round = 1; round <= repeats; ++round) {
    answer.clear();
    if (Status s = Round(command, path, bytes, round == repeats, answer); !s.ok()) return Failure(FirstLine(s));
    if (round == 1) getrusage(RUSAGE_SELF, &usage);
  }
  seconds["parse"] = seconds["decode"] + seconds["build"];
  for (const char* stage : {"decode", "parse", "analyse"}) times[stage] = absl::StrFormat("%.6f", seconds[stage]);
  return Object({{"answer", Object(answer)}, {"seconds", Object(times)}, {"peak_mb", StrCat(usage.ru_maxrss / 1024)}});
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  if (std::string(argv[1]) == "facts") return std::cout << Facts() << std::endl, 0;
  Strings paths;
  for (std::string path; std::getline(std::cin, path);) paths.push_back(path);
  (void)OpRegistry::Global()->ProcessRegistrations();  // one-time set-up
  const rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  for (const std::string& path : paths) {
    pid_t child = fork();
    if (child == 0) {
      alarm(atoi(argv[3]));
      std::string line = HandleFile(argv[1], path, atoi(argv[2]));
      alarm(0);
      std::cout << line << std::endl;
      _exit(0);
    }
    int status = -1;
    if (child > 0) waitpid(child, &status, 0);
    if (status != 0)
      std::cout << Failure(WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "timed out" : "TensorFlow crashed")
                << std::endl;
  }
}
