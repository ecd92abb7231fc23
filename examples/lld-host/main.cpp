// ld64.lld with the probelink pass inside it, in one process. It takes ld64.lld's arguments.

#include <cstdlib>
#include <vector>

#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>
#include <probelink.h>

LLD_HAS_DRIVER(macho)

namespace {

// What the callbacks share with main.
struct Host {
    // False once lld has left its own memory in a state that is not safe to use or to free.
    bool canRunAgain = true;
};

int runLld(Host &host, llvm::ArrayRef<const char *> arguments, bool isQuiet) {
    // lld chooses its driver by the first word, and starts its messages with it.
    std::vector<const char *> words = {"ld64.lld"};
    words.insert(words.end(), arguments.begin(), arguments.end());

    llvm::raw_ostream &out = isQuiet ? llvm::nulls() : llvm::outs();
    llvm::raw_ostream &errors = isQuiet ? llvm::nulls() : llvm::errs();
    const lld::Result result = lld::lldMain(words, out, errors, {{lld::Darwin, &lld::macho::link}});
    host.canRunAgain = result.canRunAgain;
    return result.retCode;
}

#ifdef WITHOUT_PROBELINK

int link(Host &host, llvm::ArrayRef<const char *> arguments) { return runLld(host, arguments, false); }

#else

// probelink calls this with the user's arguments and a few of its own, mostly once.
int onRun(void *context, probelink_run *run) {
    Host &host = *static_cast<Host *>(context);
    const int exitCode = runLld(host, {run->arguments, run->argument_count}, run->is_quiet);
    run->can_run_again = host.canRunAgain;
    return exitCode;
}

void onWarning(void * /*context*/, probelink_warning /*kind*/, const char *message) {
    llvm::errs() << "lld-host: warning: " << message << "\n";
}

int link(Host &host, llvm::ArrayRef<const char *> arguments) {
    probelink_linker linker = {};
    linker.size = sizeof linker;
    linker.dialect = PROBELINK_DIALECT_LD64_LLD;
    linker.arguments = arguments.data();
    linker.argument_count = arguments.size();
    linker.run = onRun;
    linker.context = &host;

    probelink_options options = {};
    options.size = sizeof options;
    options.warn = onWarning;

    probelink_error *error = nullptr;
    const probelink_status status = probelink_link(&linker, &options, &error);
    // When lld fails, it has said why.
    if (status != PROBELINK_OK && status != PROBELINK_ERROR_LINKER) {
        llvm::errs() << "lld-host: error: " << probelink_error_message(error) << "\n";
    }
    const int exitCode = probelink_error_exit_code(error);
    probelink_error_free(error);
    return exitCode;
}

#endif

} // namespace

int main(int argc, const char **argv) {
    Host host;
    const int exitCode = link(host, llvm::ArrayRef(argv, argc).drop_front());
    if (!host.canRunAgain) {
        // Static destructors could crash now.
        llvm::outs().flush();
        std::_Exit(exitCode);
    }
    return exitCode;
}
