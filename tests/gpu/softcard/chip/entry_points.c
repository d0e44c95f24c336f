// The entry points that CuPy calls while Python shuts down, which therefore cannot be in Python.

enum { SUCCESS = 0, INVALID_DEVICE = 101 };

int n_devices;
int (*on_free)(void *address);  // null once Python is shutting down
static _Thread_local int current_device;

int succeed(void) { return SUCCESS; }
int free_memory(void *address) { return on_free ? on_free(address) : SUCCESS; }
int device_of_thread(void) { return current_device; }

int get_device(int *device) {
    *device = current_device;
    return SUCCESS;
}

int set_device(int device) {
    if (device < 0 || device >= n_devices) return INVALID_DEVICE;
    current_device = device;
    return SUCCESS;
}
