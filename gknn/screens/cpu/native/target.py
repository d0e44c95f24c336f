"""Sets LLVM up to optimise for an instruction set."""

from llvmlite import binding

from gknn.screens.cpu.native.isa import IS_X86, InstructionSet


def machine(isa: InstructionSet) -> binding.TargetMachine:
    """Return a maker of code that can be loaded into a running process on this system."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = ",".join(f"+{feature}" for feature in isa.features.split())
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        "generic", features, opt=3, reloc="static" if IS_X86 else "default", jit=True
    )


def optimise(module: binding.ModuleRef, machine: binding.TargetMachine) -> None:
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = False  # it slows the build, and speeds no kernel
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
