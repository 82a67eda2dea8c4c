/* Convolution and its transpose. */
#include "capture/compose.h"

#include <string.h>

typedef struct geometry {
    int spatial; /* the number of spatial axes */
    rp_convolution attributes;
    int64_t output_padding[3];
} geometry;

static rp_tensor *read_geometry(const char *function, rp_tensor *x, rp_tensor *weight,
                                const rp_conv_options *given, geometry *out_geometry) {
    rp_capture *capture = rp_capture_of(x);
    int spatial = x->shape.rank - 2;
    if (spatial < 1 || spatial > 3 || weight->shape.rank != x->shape.rank) {
        return rp_mistake(
            capture, function,
            "the input and the weight must both have 3, 4 or 5 axes, and are %s and %s",
            RP_TYPE_OF(x), RP_TYPE_OF(weight));
    }
    rp_conv_options options = {.size = sizeof options};
    RP_RETURN_FAILED(rp_check_options(function, capture, given, &options, sizeof options));
    RP_RETURN_FAILED(rp_check_spacing(function, capture, "stride", options.stride, spatial, 1));
    RP_RETURN_FAILED(rp_check_spacing(function, capture, "padding", options.padding, spatial, 0));
    RP_RETURN_FAILED(rp_check_spacing(function, capture, "dilation", options.dilation, spatial, 1));
    RP_RETURN_FAILED(
        rp_check_spacing(function, capture, "output_padding", options.output_padding, spatial, 0));
    *out_geometry = (geometry){spatial, .attributes.groups = options.groups ? options.groups : 1};
    for (int i = 0; i < 3; i++) {
        out_geometry->attributes.stride[i] = options.stride[i];
        out_geometry->attributes.dilation[i] = options.dilation[i];
        out_geometry->attributes.before[i] = options.padding[i];
        out_geometry->attributes.after[i] = options.padding[i];
        out_geometry->output_padding[i] = options.output_padding[i];
    }
    return NULL;
}

static rp_attributes attributes_of(const geometry *layout) {
    rp_attributes attributes = {.count = RP_CONVOLUTION_ATTRIBUTES};
    memcpy(attributes.items, &layout->attributes, sizeof layout->attributes);
    return attributes;
}

static rp_tensor *with_bias(const char *function, rp_tensor *y, rp_tensor *bias) {
    RP_RETURN_FAILED(rp_check_operands(function, &y, 1));
    if (!bias) {
        return y;
    }
    bias = rp_conform(function, bias, "the bias", y->dtype, RP_SHAPE(rp_size(y, 1)));
    return rp_add(y, rp_along(bias, 1, y->shape.rank));
}

rp_tensor *rp_conv(rp_tensor *x, rp_tensor *weight, rp_tensor *bias,
                   const rp_conv_options *options) {
    RP_FLOATS(x, weight, bias ? bias : x);
    geometry layout = {0};
    RP_RETURN_FAILED(read_geometry(__func__, x, weight, options, &layout));
    for (int i = 0; i < layout.spatial; i++) {
        RP_EXPECT(rp_capture_of(x), layout.output_padding[i] == 0,
                  "output_padding is for rp_conv_transpose");
    }
    rp_tensor *y = rp_record(RP_OP_CONVOLUTION, RP_TENSORS(x, weight), attributes_of(&layout));
    return with_bias(__func__, y, bias);
}

rp_tensor *rp_conv2d(rp_tensor *x, rp_tensor *weight, rp_tensor *bias, int64_t stride,
                     int64_t padding) {
    RP_FLOATS(x, weight, bias ? bias : x);
    RP_EXPECT(rp_capture_of(x), x->shape.rank == 4,
              "the input must be [batch, channels, height, width], and is %s", RP_TYPE_OF(x));
    RP_EXPECT(rp_capture_of(x), stride != 0, "the stride is 0");
    rp_conv_options options = {sizeof options, {stride, stride}, .padding = {padding, padding}};
    return rp_conv(x, weight, bias, &options);
}

/* The gradient of the convolution that would take the result back to the shape of `x`. */
rp_tensor *rp_conv_transpose(rp_tensor *x, rp_tensor *weight, rp_tensor *bias,
                             const rp_conv_options *options) {
    RP_FLOATS(x, weight, bias ? bias : x);
    rp_capture *capture = rp_capture_of(x);
    geometry layout = {0};
    RP_RETURN_FAILED(read_geometry(__func__, x, weight, options, &layout));
    rp_shape space = {.rank = layout.spatial};
    for (int i = 0; i < layout.spatial; i++) {
        int64_t stride = layout.attributes.stride[i];
        int64_t dilation = layout.attributes.dilation[i];
        int64_t extra = layout.output_padding[i];
        RP_EXPECT(capture, extra < stride || extra < dilation,
                  "an output_padding of %lld is not below the stride or the dilation",
                  (long long)extra);
        rp_dim steps = rp_dim_mul(capture, rp_dim_sub(capture, rp_size(x, 2 + i), 1), stride);
        rp_dim reach =
            rp_dim_mul(capture, rp_dim_sub(capture, rp_size(weight, 2 + i), 1), dilation);
        space.extents[i] = rp_dim_add(capture, rp_dim_add(capture, steps, reach),
                                      1 + extra - 2 * layout.attributes.before[i]);
        /* Each further stride of the result is one more window of that convolution. */
        x = rp_pad(x, 2 + i, 0, extra / stride, 0);
    }
    RP_CHECK(shape, capture, space, 1);
    rp_tensor *y = rp_record(RP_OP_CONVOLUTION_DX, RP_TENSORS(x, weight),
                             rp_with_shape(attributes_of(&layout), space));
    return with_bias(__func__, y, bias);
}
