#include "kernel/unit.h"

#include <llvm-c/Target.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>
#include <llvm/Transforms/Utils/FunctionComparator.h>

#include <mutex>

#include "base/error.h"
#include "kernel/linker.h"

namespace supple::kernel {
namespace {

void register_targets() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

/// A GPU launch copies every parameter, so those after the last one used are removed.
llvm::Function* without_spare_parameters(llvm::Function* wide) {
  size_t count = wide->arg_size();
  while (count > 0 && wide->getArg(count - 1)->use_empty()) --count;
  auto* type = llvm::FunctionType::get(wide->getReturnType(),
                                       wide->getFunctionType()->params().take_front(count), false);
  auto* narrow = llvm::Function::Create(type, wide->getLinkage(), "", wide->getParent());
  narrow->copyAttributesFrom(wide);
  narrow->splice(narrow->begin(), wide);
  for (size_t i = 0; i < count; ++i) wide->getArg(i)->replaceAllUsesWith(narrow->getArg(i));
  wide->eraseFromParent();
  return narrow;
}

#if LLVM_VERSION_MAJOR >= 21
using TripleArgument = llvm::Triple;
#else
using TripleArgument = std::string;
#endif

}  // namespace

struct Unit::State {
  llvm::LLVMContext context;
  llvm::Module module{"supple", context};
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::GlobalNumberState global_numbers;
  std::vector<llvm::Function*> functions;

  bool is_gpu() const { return machine->getTargetTriple().isNVPTX(); }
};

Unit::Unit(std::string_view triple, std::string_view cpu) : state_(std::make_unique<State>()) {
  static std::once_flag registered;
  std::call_once(registered, register_targets);
  const TripleArgument name{std::string(triple)};
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(name, problem);
  if (target == nullptr) throw InternalError("{}", problem);
  state_->machine.reset(target->createTargetMachine(name, cpu, "", {}, llvm::Reloc::PIC_,
                                                    llvm::CodeModel::Small,
                                                    llvm::CodeGenOptLevel::Default));
  state_->context.setDiscardValueNames(true);
  state_->module.setTargetTriple(name);
  state_->module.setDataLayout(state_->machine->createDataLayout());
}

Unit::~Unit() = default;

Function Unit::define(const std::vector<Parameter>& parameters,
                      const std::function<void(Builder&)>& body) {
  State& s = *state_;
  std::vector<llvm::Type*> types;
  types.reserve(parameters.size());
  for (const Parameter parameter : parameters) {
    types.push_back(parameter == Parameter::Address
                        ? static_cast<llvm::Type*>(llvm::PointerType::get(s.context, 0))
                        : llvm::Type::getInt64Ty(s.context));
  }
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(s.context), types, false),
      llvm::Function::ExternalLinkage, "", s.module);
  if (s.is_gpu()) {
    function->setCallingConv(llvm::CallingConv::PTX_Kernel);
    function->setConvergent();
  }
  function->setVisibility(llvm::Function::HiddenVisibility);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("no-jump-tables", "true");
  function->addFnAttr("prefer-vector-width", "512");
  function->addFnAttr("min-legal-vector-width", "512");
  {
    Builder builder({function});
    body(builder);
  }
  if (s.is_gpu()) function = without_spare_parameters(function);
  for (llvm::Function* earlier : s.functions) {
    if (earlier->size() == function->size() &&
        llvm::FunctionComparator(earlier, function, &s.global_numbers).compare() == 0) {
      function->eraseFromParent();
      return {earlier};
    }
  }
  std::string problem;
  llvm::raw_string_ostream stream(problem);
  if (llvm::verifyFunction(*function, &stream))
    throw InternalError("a kernel is invalid: {}", problem);
  function->setName(fmt::format("kernel_{}", s.functions.size()));
  return {s.functions.emplace_back(function)};
}

Code Unit::compile(std::span<const Function> entries) {
  State& s = *state_;
  std::vector<std::string> names;
  for (const Function entry : entries) names.push_back(entry.handle->getName().str());

  // Vectors and unrolling are explicit, so a few cheap passes do all that is left.
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(s.machine->getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
  passes.add(llvm::createDeadCodeEliminationPass());
  llvm::SmallVector<char> object;
  llvm::raw_svector_ostream stream(object);
  if (s.machine->addPassesToEmitFile(
          passes, stream, nullptr,
          s.is_gpu() ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile)) {
    throw InternalError("LLVM cannot write code for this target");
  }
  passes.run(s.module);
  if (!s.is_gpu()) return link({object.data(), object.size()}, names);
  object.push_back('\0');
  Code code{Bytes::copy_of(object.data(), object.size()), {}};
  for (const Function entry : entries)
    code.entries.push_back(std::ranges::find(s.functions, entry.handle) - s.functions.begin());
  return code;
}

}  // namespace supple::kernel
