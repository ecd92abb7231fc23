/* Runs `zig.exe SUBCOMMAND` with this program's arguments, quoted as they came. */

#include <stdio.h>
#include <windows.h>

enum { MAX_COMMAND = 32768, CANNOT_RUN = 127 };

int main(void) {
    const wchar_t *arguments = GetCommandLineW();
    for (int is_quoted = 0; *arguments != 0 && (is_quoted || *arguments != L' '); arguments++) {
        is_quoted ^= *arguments == L'"';
    }
    static wchar_t command[MAX_COMMAND];
    _snwprintf(command, MAX_COMMAND - 1, L"zig.exe %ls%ls", SUBCOMMAND, arguments);

    STARTUPINFOW start = {.cb = sizeof start};
    PROCESS_INFORMATION zig;
    DWORD status = CANNOT_RUN;
    if (CreateProcessW(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &start, &zig)) {
        WaitForSingleObject(zig.hProcess, INFINITE);
        GetExitCodeProcess(zig.hProcess, &status);
    }
    return (int)status;
}
