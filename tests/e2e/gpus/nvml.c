/* Stands in for NVIDIA's library: three devices, of which the second has fallen off the bus.
   It fails while there is a file $NVML_FAILS, hangs while there is one $NVML_HANGS, and has no driver while there is
   one $NVML_NO_DRIVER. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static unsigned minors[] = {77, 78, 75};

static int exists(const char *variable) { return getenv(variable) && access(getenv(variable), F_OK) == 0; }

int nvmlInit_v2(void) {
    while (exists("NVML_HANGS")) usleep(50000);
    if (exists("NVML_NO_DRIVER")) return 9;
    return exists("NVML_FAILS") ? 18 : 0;
}

int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 3;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned **device) {
    *device = &minors[index];
    return index == 1 ? 15 : 0;
}

int nvmlDeviceGetMinorNumber(unsigned *device, unsigned *minor) {
    *minor = *device;
    return 0;
}

int nvmlDeviceGetUUID(unsigned *device, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%u", *device);
    return 0;
}
